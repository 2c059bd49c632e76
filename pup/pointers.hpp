// How smart pointers are packed, with the objects that they own or share.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "amulet/pup/codecs.hpp"
#include "amulet/pup/derived_types.hpp"
#include "amulet/pup/sharing.hpp"

namespace amulet::detail {

/// Whether an object of exactly this class can be packed. Defined with the other traits.
template <class T>
consteval bool packs_as_itself();

/// A class with a virtual destructor need not pack at all, if those derived from it do.
template <class Object>
using Pointee = std::conditional_t<std::has_virtual_destructor_v<Object>, Visits<>, Makes<Object>>;

/// Null if `object` is exactly an `Object`. Throws if its class is not known to the runtime.
template <class Object>
const DerivedType* derived_type_of(Subject subject, const Object& object) {
  if constexpr (std::is_polymorphic_v<Object>) {
    if (typeid(object) == typeid(Object)) return nullptr;
    const DerivedType* type =
        std::has_virtual_destructor_v<Object> ? find_derived_type(typeid(object)) : nullptr;
    if (type == nullptr) fail_sliced(subject, typeid(Object), typeid(object));
    return type;
  }
  return nullptr;
}

template <class Object>
const void* whole_object(const Object& object) {
  if constexpr (std::is_polymorphic_v<Object>) {
    return dynamic_cast<const void*>(std::addressof(object));
  } else {
    return std::addressof(object);
  }
}

/// Packs `object`, after the name of its class if that is `derived`.
template <class Object>
void pack_pointee(auto& p, const Object& object, const DerivedType* derived) {
  if (derived != nullptr) {
    p.visit(derived->name);
    p.aside([&](auto& copy) { derived->visit(copy, const_cast<void*>(whole_object(object))); });
  } else if constexpr (packs_as_itself<Object>()) {
    p.visit(object);
  } else {
    fail_pack(
        p.subject(),
        "a pointer holds an object of its base class, which has no pup or no default constructor");
  }
}

const DerivedType& read_derived_type(auto& p) {
  std::string name;
  p.visit(name);
  return derived_type_named(p.subject(), name);
}

/// Makes a new `Object`, hands it to `own`, and then unpacks it.
template <class Object>
void unpack_pointee(auto& p, const auto& own) {
  if constexpr (packs_as_itself<Object>()) {
    auto* object = new Object(Access::make<Object>());
    own(object);
    p.visit(*object);
  } else {
    fail_unpack(p.subject(), "the input holds an object of a base class that cannot be made");
  }
}

template <class Object>
struct UniqueCodec : Pointee<Object> {
  enum Holds : std::uint8_t { nothing = 0, own_class = 1, derived_class = 2 };

  template <class P>
  static void run(P& p, auto& x) {
    if constexpr (P::unpacking()) {
      unpack(p, x);
    } else {
      const DerivedType* derived = x ? derived_type_of<Object>(p.subject(), *x) : nullptr;
      const Holds holds = derived != nullptr ? derived_class : x ? own_class : nothing;
      p.visit(holds);
      if (x) pack_pointee<Object>(p, *x, derived);
    }
  }

  static void unpack(auto& p, auto& x) {
    Holds holds = nothing;
    p.visit(holds);
    if (holds == nothing) return x.reset();
    if (holds == own_class) return unpack_pointee<Object>(p, [&](Object* made) { x.reset(made); });
    if constexpr (std::has_virtual_destructor_v<Object>) {
      if (holds == derived_class) {
        const DerivedType& type = read_derived_type(p);
        DerivedType::Owner made = type.make();
        x.reset(base_of<Object>(p.subject(), type, made.get()));
        return p.aside([&](auto& copy) { type.visit(copy, made.release()); });
      }
    }
    fail_unpack(p.subject(), "the input is corrupt: a pointer is neither empty nor full");
  }
};

/// Packs an object's number, 0 for null, and at its first appearance the object. Pointers to one
/// polymorphic object share it, whichever of its classes they name.
template <template <class> class Shared, class Object>
struct SharedCodec : Pointee<Object> {
  /// Set in the number before a derived class's name.
  static constexpr std::uint64_t kDerived = std::uint64_t{1} << 63;

  template <class P>
  static void run(P& p, auto& x) {
    if constexpr (P::unpacking()) {
      x = unpack_object(p);
    } else if constexpr (requires { x.lock(); }) {
      pack_object(p, x.lock());
    } else {
      pack_object(p, x);
    }
  }

  static void pack_object(auto& p, const Shared<const Object>& object) {
    const DerivedType* derived = object ? derived_type_of<Object>(p.subject(), *object) : nullptr;
    const std::type_info& type = derived != nullptr ? *derived->type : typeid(Object);
    const auto [number, is_new] = object ? number_object(p.sharing(), whole_object(*object), type)
                                         : std::pair<std::uint64_t, bool>{};
    const std::uint64_t word = is_new && derived != nullptr ? number | kDerived : number;
    p.visit(word);
    if (!is_new) return;
    // If the object died, another could take its address and be mistaken for it.
    keep(p.sharing(), new KeptValue<Shared<const Object>>(object));
    if constexpr (std::is_convertible_v<Shared<const Object>, std::shared_ptr<const void>>) {
      note_owner(p.sharing(), {object, whole_object(*object)}, type);
    }
    pack_pointee<Object>(p, *object, derived);
  }

  /// An object that has been unpacked, and its class.
  using Entry = KeptValue<std::pair<Shared<void>, const std::type_info*>>;

  static Shared<Object> unpack_object(auto& p) {
    std::uint64_t number = 0;
    p.visit(number);
    if (number == 0) return {};
    const std::uint64_t known = kept_count(p.sharing());
    if (number == known + 1) {
      Shared<Object> object;
      unpack_pointee<Object>(p, [&](Object* made) {
        object.reset(made);
        keep(p.sharing(), new Entry({object, &typeid(Object)}));
      });
      return object;
    }
    if constexpr (std::has_virtual_destructor_v<Object>) {
      if (number == ((known + 1) | kDerived)) return unpack_derived(p);
    }
    auto* entry =
        number > known ? nullptr : dynamic_cast<Entry*>(&kept_object(p.sharing(), number));
    if (entry != nullptr) {
      const auto& [owner, type] = entry->value;
      if (*type == typeid(Object)) return {owner, static_cast<Object*>(owner.get())};
      if (const DerivedType* derived = find_derived_type(*type)) {
        return {owner, base_of<Object>(p.subject(), *derived, owner.get())};
      }
    }
    fail_unpack(p.subject(), "the input is corrupt: a shared pointer leads to no such object");
  }

  static Shared<Object> unpack_derived(auto& p) {
    const DerivedType& type = read_derived_type(p);
    DerivedType::Owner made = type.make();
    void* whole = made.get();
    Object* base = base_of<Object>(p.subject(), type, whole);
    Shared<Object> object;
    if constexpr (std::is_same_v<Shared<void>, std::shared_ptr<void>>) {
      object = {type.share(made.release()), base};
    } else {
      static_cast<void>(made.release());
      object.reset(base);
    }
    keep(p.sharing(), new Entry({Shared<void>(object, whole), type.type}));
    p.aside([&](auto& copy) { type.visit(copy, whole); });
    return object;
  }
};

}  // namespace amulet::detail
