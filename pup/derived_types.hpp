// The classes that say `Derived`, by which a pointer to a base class is packed as what it holds.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <typeinfo>

#include "amulet/pup/failure.hpp"

namespace amulet::detail {

class Sizer;
class Packer;
class Unpacker;

/// Each `void*` here points to a whole object of the class.
struct DerivedType {
  using Owner = std::unique_ptr<void, void (*)(void*)>;

  void visit(Sizer& sizer, void* object) const { measure(sizer, object); }
  void visit(Packer& packer, void* object) const { pack(packer, object); }
  void visit(Unpacker& unpacker, void* object) const { unpack(unpacker, object); }

  const std::type_info* type;
  Owner (*make)();
  std::shared_ptr<void> (*share)(void*);
  /// Throws the pointer with its own type, which is how C++ finds a base class that only the
  /// catcher knows.
  void (*throw_pointer)(void*);
  void (*measure)(Sizer&, void*);
  void (*pack)(Packer&, void*);
  void (*unpack)(Unpacker&, void*);
  std::string name{};  ///< As it travels, and as checkpoints store it.
};

/// Any thread may call these at any time, as a plug-in's initializers do.
void register_derived_type(DerivedType type);
/// Null if there is none.
const DerivedType* find_derived_type(const std::type_info& type);
/// Throws if the program has none, or two.
const DerivedType& derived_type_named(Subject subject, const std::string& name);
[[noreturn, gnu::cold]] void fail_unrelated(Subject subject, const DerivedType& type,
                                            const std::type_info& base);

/// The `Base` within a whole object of `type`. Throws if there is none.
template <class Base>
Base* base_of(Subject subject, const DerivedType& type, void* whole) {
  thread_local std::map<const DerivedType*, std::ptrdiff_t> offsets;
  auto* start = static_cast<std::byte*>(whole);
  if (!offsets.contains(&type)) {
    try {
      type.throw_pointer(whole);
    } catch (Base* base) {  // NOLINT(misc-throw-by-value-catch-by-reference)
      offsets[&type] = reinterpret_cast<std::byte*>(base) - start;
    } catch (...) {
      fail_unrelated(subject, type, typeid(Base));
    }
  }
  return reinterpret_cast<Base*>(start + offsets[&type]);
}

}  // namespace amulet::detail
