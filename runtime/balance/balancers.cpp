// The built-in balancers that see all the loads.
#include "amulet/runtime/balance/balancers.hpp"

#include <algorithm>
#include "amulet/pup/error.hpp"
#include "amulet/runtime/balance/layout.hpp"
#include "amulet/runtime/balance/plan.hpp"
#include "amulet/runtime/machine/quiet_floats.hpp"
#include "amulet/runtime/machine/random.hpp"

namespace amulet {
namespace detail {
namespace {

double cut_traffic(const Layout& layout) {
  double sum = 0;
  for (const Loads::Link& link : layout.loads().links) {
    if (layout.pe_of(link.from) != layout.pe_of(link.to)) sum += link.bytes + (64 * link.messages);
  }
  return sum;
}

/// Applies `rearrange`, which takes no account of where objects are now, only if that pays: by the
/// imbalance, or with no worse an imbalance, by `scatter`.
void rearrange_if_better(Layout& layout, const auto& rearrange, const auto& scatter) {
  constexpr double kLeastGathering = 1.1;
  Layout other = layout;
  rearrange(other);
  const double bearable =
      std::max(kLeastSpeedup * layout.imbalance(), kCutTolerance * kLeastSpeedup);
  if (kLeastSpeedup * other.imbalance() < layout.imbalance() ||
      (other.imbalance() <= bearable && kLeastGathering * scatter(other) < scatter(layout))) {
    layout = std::move(other);
  }
}

}  // namespace
}  // namespace detail

double imbalance(const Loads& loads, const std::vector<Move>& moves) {
  const detail::QuietFloats quiet;
  detail::check_moves(loads, moves);
  detail::Layout layout(loads);
  for (const Move& move : moves) layout.move(move.object, move.pe);
  return layout.imbalance();
}

std::vector<Move> detail::run_balancer(BalancerKind kind, const Loads& loads,
                                       std::span<const Position> positions) {
  if (kind > BalancerKind::hierarchical && positions.size() != loads.objects.size()) {
    throw Error("this balancer needs one position for each object");
  }
  const QuietFloats quiet;
  Layout layout(loads);
  const auto move_each = [&](auto destination) {
    for (std::size_t i = 0; i < loads.objects.size(); ++i) {
      if (!loads.objects[i].pinned) layout.move(i, destination(layout.pe_of(i)));
    }
  };
  switch (kind) {
    case BalancerKind::greedy:
      rearrange_if_better(
          layout, [](Layout& dealt) { deal(dealt, dealt.worth_moving()); },
          [](const Layout& /*any*/) { return 0.0; });
      break;
    case BalancerKind::refine:
    case BalancerKind::hierarchical:
      refine(layout, kRefineTolerance);
      break;
    case BalancerKind::graph:
      rearrange_if_better(layout, partition, cut_traffic);
      break;
    case BalancerKind::curve:
    case BalancerKind::bisect:
      rearrange_if_better(
          layout,
          [&](Layout& cut) {
            (kind == BalancerKind::curve ? cut_curve : bisect_space)(cut, positions);
          },
          [&](const Layout& any) { return scatter_of(any, positions); });
      break;
    case BalancerKind::rotate:
      move_each([&](int pe) { return (pe + 1) % layout.num_pes(); });
      break;
    case BalancerKind::random:
      move_each([&, random = Random(loads.serial, 0)](int /*pe*/) mutable {
        return static_cast<int>(random.below(layout.num_pes()));
      });
      break;
  }
  return layout.moves();
}

}  // namespace amulet
