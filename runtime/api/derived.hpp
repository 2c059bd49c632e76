// Derived<T, Base>, by which a class travels and is saved as itself behind a base class.
#pragma once

#include <memory>
#include <type_traits>
#include <typeinfo>

#include "amulet/pup/derived_types.hpp"
#include "amulet/pup/pup.hpp"
#include "amulet/runtime/objects/object_class.hpp"

namespace amulet {

template <class T, class Base>
class Derived;

namespace detail {

template <class T>
DerivedType describe_derived() {
  const auto visit = [](auto& p, void* object) { p | *static_cast<T*>(object); };
  return {.type = &typeid(T),
          .make =
              [] {
                return DerivedType::Owner(new T(Access::make<T>()),
                                          [](void* object) { delete static_cast<T*>(object); });
              },
          .share = [](void* object) -> std::shared_ptr<void> {
            return std::shared_ptr<T>(static_cast<T*>(object));
          },
          // NOLINTNEXTLINE(misc-throw-by-value-catch-by-reference)
          .throw_pointer = [](void* object) { throw static_cast<T*>(object); },
          .measure = visit,
          .pack = visit,
          .unpack = visit};
}

template <class T, class Base>
bool register_derived() {
  if constexpr (!std::is_base_of_v<Derived<T, Base>, T>) {
    static_assert(std::is_base_of_v<Derived<T, Base>, T>,
                  "amulet: the first argument of Derived must be the class that derives from it.");
  } else if constexpr (std::is_base_of_v<ObjectBase, T>) {
    static_cast<void>(handler_of<ClassEntry<T>>.key);
  } else if constexpr (!std::has_virtual_destructor_v<Base>) {
    static_assert(std::has_virtual_destructor_v<Base>,
                  "amulet: the base class of Derived needs a virtual destructor.");
  } else if constexpr (!std::is_abstract_v<T>) {
    static_assert(Access::can_make<T>,
                  "amulet: a Derived class needs a default constructor to be unpacked into.");
    if constexpr (Access::can_make<T> && check_puppable<T>()) {
      register_derived_type(describe_derived<T>());
    }
  }
  return true;
}

template <class T, class Base>
inline const bool is_registered_derived = register_derived<T, Base>();

}  // namespace detail

/// Stands between a class and its base: `struct Disc : Derived<Disc, Shape>`. A smart pointer to a
/// Shape that holds a Disc then packs as a Disc. The class is known in a program that only defines
/// it, so a checkpoint can bring one back.
template <class T, class Base>
class Derived : public Base {
  // Naming the variable is what has it initialized.
  static_assert(
      sizeof(std::integral_constant<const bool*, &detail::is_registered_derived<T, Base>>) != 0);

 public:
  using Base::Base;
};

}  // namespace amulet
