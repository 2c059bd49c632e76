// Converts between the running job's types and a checkpoint's records.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "amulet/runtime/checkpoint/format.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

/// The handlers that a checkpoint finds by the names of the user's types.
enum class Role : std::uint8_t { object_class, map, operation };

std::string stored_name(const Handler& handler);
/// Throws if this program has none, or two.
const Handler& handler_named(Role role, const std::string& name);

stored::Collection to_stored(const Collection& collection);
/// For a job of `num_pes`. It leaves `bound_to` to the caller.
Blueprint blueprint_of(std::uint64_t id, const stored::Collection& collection, int num_pes);

void set_key(stored::Entry& entry, const Key& key);
Key key_in(const stored::Entry& entry);

stored::Arguments to_stored(const Body& body);
KeptBody body_of(const stored::Arguments& arguments);

/// In the order of their declaration.
std::vector<Attachment*> inboxes_of(const Object& object);

}  // namespace amulet::detail
