// A site's objects as bytes, with all that the runtime keeps for them.
#pragma once

#include <boost/container/small_vector.hpp>

#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

using Site = boost::container::small_vector<Object*, 4>;

/// Where the object itself has asked to go, or Extras::kStay.
inline int requested_move(const Object* object) {
  return object->rare != nullptr && !object->rare->advised ? object->rare->pending_move
                                                           : Extras::kStay;
}

SharedBytes pack_site(const Site& site);
/// Makes the next of a packed site's objects.
Object& unpack_object(Unpacker& unpacker, Collection& collection, const Key& key);

}  // namespace amulet::detail
