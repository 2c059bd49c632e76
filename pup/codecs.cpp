// The string streams behind values that are packed as text.
#include "amulet/pup/codecs.hpp"

#include <locale>
#include <sstream>

namespace amulet::detail {

std::string write_text(void (*write)(std::ostream&, const void*), const void* x) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  write(out, x);
  return std::move(out).str();
}

bool read_text(void (*read)(std::istream&, void*), void* x, const std::string& text) {
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  try {
    read(in, x);
  } catch (const std::exception&) {
    return false;
  }
  return !in.fail();
}

}  // namespace amulet::detail
