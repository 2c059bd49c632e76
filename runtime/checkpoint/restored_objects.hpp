// Makes an object from its record in a checkpoint.
#pragma once

#include <cstdint>

#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

/// The collection's rounds now count from what was `first_round`.
void restore_object(Collection& collection, const Key& key, std::uint64_t first_round,
                    Unpacker& record);

/// For a group that had `old_count` branches and now has another number: shows the old branch
/// `old_key` to this PE's branch, which is made if need be. The heir also gets the old inboxes.
void inherit_branch(Collection& collection, const Key& key, const Key& old_key, bool heir,
                    std::uint64_t old_count, Unpacker& record);

/// Runs the object's `after_restore`, and lets in the messages that arrived before the object.
void run_after_restore(Object& object);

}  // namespace amulet::detail
