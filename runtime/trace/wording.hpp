// Names and amounts as people read them.
#pragma once

#include <cstdint>
#include <string>

#include "amulet/runtime/messages/handlers.hpp"

namespace amulet::detail {

inline double in_seconds(std::int64_t nanoseconds) {
  return static_cast<double>(nanoseconds) / 1e9;
}
/// `part` divided by `whole`, or 0 if `whole` is 0.
inline double ratio_of(auto part, auto whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

/// "12.3 ms".
std::string time_text(double nanoseconds);
/// "1.50 KiB".
std::string size_text(double bytes);
/// "1,234,567".
std::string count_text(std::uint64_t count);
/// The handler's C++ name, without anonymous namespaces or the runtime's wrapper templates.
std::string display_name(const Handler& handler);

}  // namespace amulet::detail
