// balance(), which moves elements so that every PE takes about as long as the others.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

#include "amulet/runtime/balance/balancers.hpp"
#include "amulet/runtime/scheduler/extension.hpp"
#include "amulet/runtime/tasks/future.hpp"

namespace amulet {

/// An imbalance is the slowest PE's time over what it would be in perfect balance.
struct BalanceReport {
  double before = 1;
  double after = 1;          ///< By the same loads, where they now are.
  std::uint64_t moved = 0;   ///< Elements. Those that are bound together count once.
  std::uint64_t pinned = 0;  ///< Elements that could not have been moved.
};

namespace detail {

enum class Measuring : std::uint8_t { nothing, time, time_and_traffic };

void require_measuring(Measuring what);
/// Naming one makes every job of the program measure that much from its start.
template <Measuring What>
inline constexpr const auto& program_measures = at_load<&require_measuring, What>;

std::unique_ptr<Extension> make_balancing();
inline constexpr const auto& has_balancing = at_load<&register_extension, &make_balancing>;

Future<BalanceReport> start_balancing();
Future<BalanceReport> start_balancing(BalancerKind kind);
Future<BalanceReport> start_balancing(PlacingBalancer own);

/// Empty for an empty one.
PlacingBalancer ignoring_positions(Balancer balancer);
void add_placing_balancer(std::string name, PlacingBalancer balancer);

/// A function that can take either one parameter or two gets one.
template <class Function>
concept WantsPositions =
    std::is_convertible_v<Function, PlacingBalancer> && !std::is_convertible_v<Function, Balancer>;

}  // namespace detail

/// Balances all arrays with the balancer that +balancer names, or `refine`. It starts at once, and
/// is ready when the moves have landed. Other work may go on; calls that overlap take turns.
template <detail::Measuring What = detail::Measuring::time>
Future<BalanceReport> balance() {
  (void)detail::program_measures<What>;
  return detail::start_balancing();
}

/// The same with one of `amulet::balancer`.
template <detail::BalancerKind Kind>
Future<BalanceReport> balance(detail::BuiltInBalancer<Kind> /*balancer*/) {
  using enum detail::Measuring;
  (void)detail::program_measures<Kind == detail::BalancerKind::graph ? time_and_traffic : time>;
  return detail::start_balancing(Kind);
}

/// The same with a Balancer of one's own, which runs on the calling PE. If it throws, or asks for a
/// move that cannot be, nothing moves and the awaiter gets the error.
template <class Function, detail::Measuring What = detail::Measuring::time_and_traffic>
Future<BalanceReport> balance(Function balancer) {
  static_assert(std::is_convertible_v<Function, Balancer> || detail::WantsPositions<Function>,
                "amulet: a balancer needs std::vector<Move> operator()(const Loads&).");
  (void)detail::program_measures<What>;
  if constexpr (detail::WantsPositions<Function>) {
    return detail::start_balancing(detail::PlacingBalancer(std::move(balancer)));
  } else {
    return detail::start_balancing(detail::ignoring_positions(Balancer(std::move(balancer))));
  }
}

/// Lets +balancer choose `balancer` by `name`. Call it before `run`.
void add_balancer(std::string name, Balancer balancer);
/// The same for one whose second parameter is a span of the objects' positions.
template <detail::WantsPositions Function>
void add_balancer(std::string name, Function balancer) {
  detail::add_placing_balancer(std::move(name), std::move(balancer));
}

/// Tells balancers how fast the calling PE is from now on. The default is 1, or from +pe-speeds.
void set_pe_speed(double speed);

}  // namespace amulet
