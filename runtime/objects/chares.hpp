// Lone chares, which wait as seeds until a PE has nothing else to do.
#pragma once

#include <optional>

#include "amulet/runtime/objects/delivery.hpp"

namespace amulet::detail {

/// With `pe`, it is constructed there. Without, on whichever PE gets to it.
Address spawn_chare(const Handler& class_entry, const Handler& constructor, KeptBody arguments,
                    int priority, std::optional<int> pe);

}  // namespace amulet::detail
