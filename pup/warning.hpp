// What Amulet writes to stderr: errors, and warnings in a program that goes on.
#pragma once

#include <string_view>

namespace amulet::detail {

/// Writes "amulet: TEXT" as a line. It never throws, since nobody could be told that stderr failed.
[[gnu::cold]] void complain(std::string_view text) noexcept;

/// Prints "amulet: warning: TEXT" to stderr, unless this process has printed the same text before.
/// Any thread may call it. It takes a lock, so keep it off the paths of a right program.
[[gnu::cold]] void warn_once(std::string_view text) noexcept;

}  // namespace amulet::detail
