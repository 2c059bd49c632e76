// Readable names of types, for error messages and traces.
#pragma once

#include <string>
#include <typeinfo>

namespace amulet::detail {

/// The source spelling of a mangled name, without "(anonymous namespace)::" or ABI namespaces.
/// What is not a mangled name comes back unchanged.
std::string demangle(const char* mangled);

/// Whether the type names something that has no linkage, and so is another in each source file.
bool is_file_local(const std::type_info& type);

template <class T>
std::string type_name() {
  return demangle(typeid(T).name());
}

}  // namespace amulet::detail
