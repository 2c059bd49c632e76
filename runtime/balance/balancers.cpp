// The built-in balancers that see all the loads.
#include "amulet/runtime/balance/balancers.hpp"

#include "amulet/runtime/balance/layout.hpp"
#include "amulet/runtime/balance/plan.hpp"
#include "amulet/runtime/machine/quiet_floats.hpp"
#include "amulet/runtime/machine/random.hpp"

namespace amulet {

double imbalance(const Loads& loads, const std::vector<Move>& moves) {
  const detail::QuietFloats quiet;
  detail::check_moves(loads, moves);
  detail::Layout layout(loads);
  for (const Move& move : moves) layout.move(move.object, move.pe);
  return layout.imbalance();
}

std::vector<Move> detail::run_balancer(BalancerKind kind, const Loads& loads) {
  const QuietFloats quiet;
  Layout layout(loads);
  const auto move_each = [&](auto destination) {
    for (std::size_t i = 0; i < loads.objects.size(); ++i) {
      if (!loads.objects[i].pinned) layout.move(i, destination(layout.pe_of(i)));
    }
  };
  switch (kind) {
    case BalancerKind::greedy:
      deal(layout, layout.worth_moving());
      break;
    case BalancerKind::refine:
    case BalancerKind::hierarchical:  // Within one group.
      refine(layout, kRefineTolerance);
      break;
    case BalancerKind::graph:
      partition(layout);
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
