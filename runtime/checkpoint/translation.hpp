// Converts between the running job's types and a checkpoint's records.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "amulet/runtime/checkpoint/format.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

/// A checkpoint finds classes, maps and operations by the names of the user's types.
std::string stored_name(const Handler& handler);
/// The same. It throws if another has that name too, which is better now than at the restart.
std::string unique_name(const Handler& handler);
/// Throws if this program has none, or two.
const Handler& handler_named(HandlerKind kind, const std::string& name);

stored::Collection to_stored(const Collection& collection);
/// For a job of `num_pes`. It leaves `bound_to` to the caller.
CollectionSpec spec_of(std::uint64_t id, const stored::Collection& collection, int num_pes);

void set_key(stored::Entry& entry, const Key& key);
Key key_in(const stored::Entry& entry);

stored::Arguments to_stored(const Body& body);
OwnedBody body_of(const stored::Arguments& arguments);

/// In the order of their declaration.
std::vector<Attachment*> inboxes_of(const Object& object);

}  // namespace amulet::detail
