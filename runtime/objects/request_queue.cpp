// Carries out the requests that nothing pins any longer.
#include "amulet/runtime/objects/request_queue.hpp"

#include "amulet/runtime/objects/migration.hpp"

namespace amulet::detail {

[[gnu::noinline]] void RequestQueue::add_to_scope(const Object& object) {
  Pe& pe = collection_of(object).pe;
  if (object.rare == nullptr || object.rare->request_scope != pe.scopes.present()->scope()) return;
  std::get<Ticket>(waiting_.back()) = pe.outbox.issue();
}

void RequestQueue::run() {
  // Hooks and destructors may add to the list.
  for (std::size_t i = 0; i < waiting_.size(); ++i) {
    const auto [collection, key, ticket] = std::move(waiting_[i]);
    const InScope in_scope(collection->pe.scopes, ticket);
    Object* object = collection->find(key);
    if (object != nullptr && collection->locations->members.size() == 1 && can_destroy(*object)) {
      collection->destroy(*object);
    } else {
      carry_out_requests_at(*collection->locations, key);
    }
  }
  waiting_.clear();
}

}  // namespace amulet::detail
