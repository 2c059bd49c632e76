// Balancers: pure functions from the loads of a job to the moves that would even them out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "amulet/runtime/objects/position.hpp"

namespace amulet {

/// What a balancer is told. A load is in seconds on a PE of speed 1.
struct Loads {
  struct Pe {
    double speed = 1;
    double background = 0;  ///< The load of its branches and lone chares.
  };
  /// An element, together with those bound to it.
  struct Object {
    double load = 0;
    int pe = 0;
    bool pinned = false;      ///< It must not be moved.
    std::uint64_t array = 0;  ///< Tells arrays apart.
    std::uint64_t index = 0;  ///< The row-major position in a dense array; else it only identifies.
  };
  /// What one of `objects` has sent to another. A pair may have several, which add up.
  struct Link {
    std::size_t from = 0;
    std::size_t to = 0;
    double messages = 0;
    double bytes = 0;
  };

  std::vector<Pe> pes;
  std::vector<Object> objects;  ///< In order of array, and then of index.
  std::vector<Link> links;
  std::uint64_t serial = 0;  ///< Counts the job's balancings from 1.
};

struct Move {
  std::size_t object = 0;  ///< A position in `Loads::objects`.
  int pe = 0;

  friend bool operator==(const Move&, const Move&) = default;
};

using Balancer = std::function<std::vector<Move>(const Loads&)>;

/// The slowest PE's time after `moves`, over what it would be in perfect balance. At least 1.
double imbalance(const Loads& loads, const std::vector<Move>& moves = {});

namespace detail {

enum class BalancerKind : std::uint8_t {
  greedy,
  refine,
  graph,
  rotate,
  random,
  hierarchical,
  curve,
  bisect
};

/// A balancer that is told where the objects are.
using PlacingBalancer = std::function<std::vector<Move>(const Loads&, std::span<const Position>)>;

std::vector<Move> run_balancer(BalancerKind kind, const Loads& loads,
                               std::span<const Position> positions);

/// Each has a type of its own, which tells `balance` what the program must measure.
template <BalancerKind Kind>
struct BuiltInBalancer {
  std::vector<Move> operator()(const Loads& loads) const
    requires(Kind < BalancerKind::hierarchical)
  {
    return run_balancer(Kind, loads, {});
  }
  std::vector<Move> operator()(const Loads& loads, std::span<const Position> positions) const
    requires(Kind > BalancerKind::hierarchical)
  {
    return run_balancer(Kind, loads, positions);
  }
};

}  // namespace detail

/// All but `hierarchical` can also be called, as from a balancer of one's own.
namespace balancer {
/// Deals the objects out afresh, heaviest first. Nearly all move.
inline constexpr detail::BuiltInBalancer<detail::BalancerKind::greedy> greedy;
/// Moves few objects, off the PEs that are more than 2% over. The default. Given to
/// `balance`, it works in groups of PEs, so that none holds all the loads.
inline constexpr detail::BuiltInBalancer<detail::BalancerKind::refine> refine;
/// Keeps together the objects that talk to each other.
inline constexpr detail::BuiltInBalancer<detail::BalancerKind::graph> graph;
/// The same as `refine`.
inline constexpr detail::BuiltInBalancer<detail::BalancerKind::hierarchical> hierarchical;
/// Cuts a Hilbert curve through the objects' positions. It is called with those too.
inline constexpr detail::BuiltInBalancer<detail::BalancerKind::curve> curve;
/// Halves the objects across their longest extent, again and again. It is called with positions
/// too.
inline constexpr detail::BuiltInBalancer<detail::BalancerKind::bisect> bisect;
/// For tests: every object goes to the next PE.
inline constexpr detail::BuiltInBalancer<detail::BalancerKind::rotate> rotate;
/// For tests: every object goes anywhere, the same way for the same `Loads::serial`.
inline constexpr detail::BuiltInBalancer<detail::BalancerKind::random> random;
}  // namespace balancer

}  // namespace amulet
