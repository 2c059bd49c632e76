// What a group of PEs reports to its leader, and how the leader turns that into moves.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "amulet/runtime/balance/balancers.hpp"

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

struct GroupTotal {
  double load = 0;
  double speed = 0;

  void add(const GroupTotal& other) { *this = {load + other.load, speed + other.speed}; }
};

/// Load that one group is to hand to another.
struct Transfer {
  int from = 0;
  int to = 0;
  double load = 0;
};

/// Every PE's time if these groups were in perfect balance.
double ideal_time(std::span<const GroupTotal> groups);
/// Fewer transfers than there are groups, in order of `from`.
std::vector<Transfer> level_groups(std::span<const GroupTotal> groups);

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

  /// Gives up a batch of sites for each of `transfers`.
  std::vector<std::vector<SiteLoad>> export_sites(std::span<const Transfer> transfers,
                                                  double ideal);
  /// Finds PEs for the sites that other groups have given up.
  void import_sites(std::vector<SiteLoad> imports);
  /// Applies the moves that `balancer` asks for. Throws if one of them is not allowed.
  void improve(const Balancer& balancer);
  /// The planned moves, by the PE that must carry them out.
  std::map<int, std::vector<MoveOrder>> orders() const;

 private:
  int first_pe_;
  std::vector<SiteLoad> sites_;
  Loads loads_;  ///< Its objects are `sites_`, as planned so far. Its PEs count from `first_pe_`.
};

}  // namespace amulet::detail
