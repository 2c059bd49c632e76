// Turns the compiler's mangled names into the ones users wrote.
#include "amulet/pup/type_name.hpp"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string_view>

namespace amulet::detail {
namespace {

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at)) {
    text.replace(at, from.size(), to);
  }
}

}  // namespace

std::string demangle(const char* mangled) {
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), &std::free);
  std::string name = plain ? plain.get() : mangled;
  replace_all(name, "(anonymous namespace)::", "");
  replace_all(name, "__cxx11::", "");
  replace_all(name, " >", ">");
  replace_all(name, "std::basic_string<char, std::char_traits<char>, std::allocator<char>>",
              "std::string");
  return name;
}

bool is_file_local(const std::type_info& type) {
  // How an anonymous namespace and clang's unnamed types are mangled.
  const std::string_view name = type.name();
  return name.find("12_GLOBAL__N_1") != name.npos || name.find("$_") != name.npos;
}

}  // namespace amulet::detail
