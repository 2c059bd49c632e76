// What a group of PEs reports to its leader, and how the leader turns that into moves.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "amulet/runtime/balance/layout.hpp"

namespace amulet::detail {

/// A site is an element and the elements that are bound to it, which move together.
struct SiteLoad {
  enum class State : std::uint8_t {
    movable,
    long_running,  ///< In a frame since the last balancing, so its move may never come.
    pinned,
  };

  std::uint64_t array = 0;
  std::uint64_t index = 0;
  double load = 0;
  int pe = 0;
  std::uint64_t slot = 0;  ///< In its PE's survey.
  State state = State::movable;
  Position position{};
};

/// Names a site in a TrafficEdge. If two sites share a name, a link is misplaced and nothing worse.
std::uint64_t site_name(std::uint64_t array, std::uint64_t index);

/// The recent messages from one site to another.
struct TrafficEdge {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  double messages = 0;
  double bytes = 0;
};

struct PeLoad {
  int pe = 0;
  double speed = 1;
  double background = 0;
  std::vector<SiteLoad> sites;
  std::vector<TrafficEdge> edges;
};

/// Tells a PE to move the site that has `slot` in its survey.
struct MoveOrder {
  std::uint64_t slot = 0;
  int to = 0;
};

/// Throws unless every move is of an object of `loads` that is not pinned, once, to one of its PEs.
void check_moves(const Loads& loads, const std::vector<Move>& moves);

/// The loads of a run of consecutive PEs, and where its sites are to go.
class GroupPlan {
 public:
  GroupPlan(std::vector<PeLoad> pes, std::uint64_t serial);

  /// The group as it is now planned.
  Layout layout() const { return Layout(loads_); }

  /// The load over what its PEs can do in the `ideal` time. A site counts as one PE at most.
  double surplus(double ideal) const;
  /// Gives up sites of about that `load`, given every PE's `ideal` time.
  std::vector<SiteLoad> export_sites(double load, double ideal);
  /// Finds PEs for the sites that other groups have given up.
  void import_sites(std::vector<SiteLoad> imports);
  /// Applies the moves that `balancer` asks for. Throws if one of them is not allowed.
  void improve(const PlacingBalancer& balancer);
  /// Brings each PE as near to `ideal` as `refine` does.
  void level(double ideal);
  /// The planned moves, by the PE that must carry them out.
  std::map<int, std::vector<MoveOrder>> orders() const;

 private:
  int first_pe_;
  std::vector<SiteLoad> sites_;
  Loads loads_;  ///< Its objects are `sites_`, as planned so far. Its PEs count from `first_pe_`.
};

}  // namespace amulet::detail
