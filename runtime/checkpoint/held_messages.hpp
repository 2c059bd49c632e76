// Stores the messages that wait for an object that does not exist, and sends them again.
#pragma once

#include "amulet/runtime/checkpoint/format.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

stored::Message store_held(const Collection& collection, const Key& key, const Message& message);
/// Nothing awaits the result of a call any more, as if its future had been dropped.
void send_again(const Collection& collection, const Key& key, stored::Message record);

}  // namespace amulet::detail
