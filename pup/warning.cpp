// Writes to stderr, and remembers the warnings that have been printed.
#include "amulet/pup/warning.hpp"

#include <cstdio>
#include <memory>
#include <mutex>
#include <set>
#include <string>

namespace amulet::detail {

void complain(std::string_view text) noexcept {
  std::fputs(("amulet: " + std::string(text) + '\n').c_str(), stderr);
}

void warn_once(std::string_view text) noexcept {
  struct Printed {
    std::mutex mutex;
    std::set<std::string> texts;
  };
  // Never destroyed, as a global's destructor may warn.
  static Printed& printed = *std::make_unique<Printed>().release();
  const std::scoped_lock lock(printed.mutex);
  if (printed.texts.emplace(text).second) complain("warning: " + std::string(text));
}

}  // namespace amulet::detail
