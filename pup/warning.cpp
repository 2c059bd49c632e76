// Remembers the warnings that have been printed.
#include "amulet/pup/warning.hpp"

#include <cstdio>
#include <exception>
#include <mutex>
#include <set>
#include <string>

namespace amulet::detail {

void warn_once(std::string_view text) noexcept {
  struct Printed {
    std::mutex mutex;
    std::set<std::string> lines;
  };
  try {
    static Printed& printed = *new Printed;  // Never destroyed: a global's destructor may warn.
    const std::scoped_lock lock(printed.mutex);
    const auto [line, is_new] = printed.lines.insert("amulet: warning: " + std::string(text) + '\n');
    if (is_new) std::fputs(line->c_str(), stderr);
  } catch (const std::exception&) {
    std::fputs("amulet: warning: no memory was left for the text of a warning\n", stderr);
  }
}

}  // namespace amulet::detail
