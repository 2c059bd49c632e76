// The objects on a PE that have asked to move or to end, which happens only between methods.
#pragma once

#include <tuple>
#include <vector>

#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

class RequestQueue final : Deferred {
 public:
  /// The object has made a request of its own, in the running code's scope.
  [[gnu::always_inline]] void add(Object& object) {
    const ScopeShare* scope = collection_of(object).pe.scopes.present();
    if (scope != nullptr || object.rare != nullptr) [[unlikely]] {
      object.extras().request_scope = scope != nullptr ? scope->scope() : 0;
    }
    consider(object);
  }

  /// Looks at the request of `object` once the present method is over. If that method is in the
  /// request's scope, so is the move or the end. A scope waits for no other that pins the object.
  [[gnu::always_inline]] void consider(const Object& object) {
    Collection& collection = collection_of(object);
    waiting_.emplace_back(&collection, object.key, Ticket());
    if (collection.pe.scopes.present() != nullptr) [[unlikely]] {
      add_to_scope(object);
    }
    collection.pe.scheduler.soon(*this);
  }

  /// For handlers that run several methods, before each. Returns whether any object may have gone.
  bool carry_out() {
    if (waiting_.empty()) return false;
    run();
    return true;
  }

 private:
  void add_to_scope(const Object& object);
  void run() override;

  std::vector<std::tuple<Collection*, Key, Ticket>> waiting_;
};

}  // namespace amulet::detail
