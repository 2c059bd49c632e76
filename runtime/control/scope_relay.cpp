// Holds a wide scope's counts for a moment, and passes them on.
#include "amulet/runtime/control/scope_relay.hpp"

#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/control/sweep.hpp"

namespace amulet::detail {

void ScopeRelay::add(std::uint64_t scope, const GenerationCounts& counts) {
  if (Scopes::home_of(scope) == pe_.rank) return pe_.scopes.count_at_home(scope, counts);
  waiting_[scope].add(counts);
  if (in_flight_) return;
  in_flight_.emplace(pe_.outbox);
  pe_.scheduler.set(*this, pe_.transport.now() + pe_.scopes.lull_for(scope));
}

void ScopeRelay::ring() {
  for (const auto& [scope, counts] : std::exchange(waiting_, {})) {
    const int parent = tree_links(pe_.topology(), Scopes::home_of(scope), pe_.rank).parent;
    post_step<&ScopeRelay::add>(pe_, parent, StepMode::ordinary, {scope, counts});
  }
  in_flight_.reset();
}

}  // namespace amulet::detail
