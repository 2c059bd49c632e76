// The objects on a PE that have asked to move or to end, which happens only between methods.
#pragma once

#include <utility>
#include <vector>

#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

class RequestQueue final : Deferred {
 public:
  /// Looks at the request of `object` once the present method is over.
  void consider(const Object& object) {
    Collection& collection = collection_of(object);
    waiting_.emplace_back(&collection, object.key);
    collection.pe.scheduler.soon(*this);
  }

  /// For handlers that run several methods, before each. Returns whether any object may have gone.
  bool carry_out() {
    if (waiting_.empty()) return false;
    run();
    return true;
  }

 private:
  void run() override;

  std::vector<std::pair<Collection*, Key>> waiting_;
};

}  // namespace amulet::detail
