// Finds the serialization code that a type brings along: a pup, or a Boost serialize.
#pragma once

#include <new>
#include <type_traits>
#include <utility>

namespace boost::archive {
class binary_oarchive;
}  // namespace boost::archive

namespace boost::serialization {
/// An argument of this type makes a call look for overloads in Boost's namespace too.
struct AmuletVersionProbe {
  operator unsigned() const;
};
}  // namespace boost::serialization

namespace amulet {

namespace detail {
class Sizer;
template <class T>
struct Hooks;
/// Defined in amulet/pup/boost.hpp, which a program that packs Boost types must include.
template <class T>
struct BoostBridge;
}  // namespace detail

/// A class that says `friend amulet::Access;` may keep its pup and default constructor private.
class Access {
  /// A class that hides its serialize from all but Boost is taken to hide its constructor too.
  template <class T>
  static consteval bool made_by_boost() {
    if constexpr (requires { ::new T(); }) {
      return false;
    } else {
      return detail::Hooks<T>::hides_serialize() && !std::is_abstract_v<T>;
    }
  }

 public:
  template <class T>
  static constexpr bool can_make = requires { ::new T(); } || made_by_boost<T>();

  template <class T>
  static T* construct(void* where) {
    if constexpr (made_by_boost<T>()) {
      return detail::BoostBridge<T>::construct(where);
    } else {
      return ::new (where) T();
    }
  }

  template <class T>
  static T make() {
    if constexpr (made_by_boost<T>()) {
      return detail::BoostBridge<T>::make();
    } else {
      return T();
    }
  }

 private:
  template <class T>
  friend struct detail::Hooks;

  template <class Member, class Owner>
  static Owner* owner_of(Member Owner::*);

  template <class T>
  static consteval bool has_pup() {
    return requires(T& x, detail::Sizer& p) { x.pup(p); };
  }

  template <class T>
  static consteval bool declares_pup() {
    if constexpr (!has_pup<T>()) {
      return false;  // Asked first, since g++ lets a private template through the next test.
    } else if constexpr (requires { owner_of(&T::template pup<detail::Sizer>); }) {
      return std::is_same_v<decltype(owner_of(&T::template pup<detail::Sizer>)), T*>;
    } else {
      return true;
    }
  }

  template <class T>
  static consteval bool has_serialize() {
    return requires(T& x, boost::archive::binary_oarchive& archive) { x.serialize(archive, 0U); };
  }

  /// The class that declares T's member serialize, or T if that cannot be seen.
  template <class T>
  static auto serialize_owner() {
    using Archive = boost::archive::binary_oarchive;
    if constexpr (requires {
                    requires has_serialize<T>();
                    owner_of(&T::template serialize<Archive>);
                  }) {
      return decltype(owner_of(&T::template serialize<Archive>)){};
    } else {
      return static_cast<T*>(nullptr);
    }
  }

  template <class P, class T>
  [[gnu::always_inline]] static void call_pup(P& p, T& x) {
    x.pup(p);
  }
};

namespace detail {

namespace any_overload {
void pup() = delete;

template <class T>
concept Found = requires(Sizer& p, T& x) { pup(p, x); };

template <class P, class T>
void call(P& p, T& x) {
  pup(p, x);
}
}  // namespace any_overload

// The decoys here lose to an overload written for T itself, and beat one for a base of T.
namespace exact_overload {
struct Decoy {};
template <class P, class T>
Decoy pup(P&, const volatile T&);
template <class Archive, class T>
Decoy serialize(Archive&, T&, unsigned);

template <class T>
concept OfPup = requires(Sizer& p, T& x) { requires !std::is_same_v<decltype(pup(p, x)), Decoy>; };

// Boost's catch-all ties with the decoy, so the answer does not depend on what is included.
template <class T>
concept OfSerialize = requires(boost::archive::binary_oarchive& archive, T& x,
                               boost::serialization::AmuletVersionProbe version) {
  requires !std::is_same_v<decltype(serialize(archive, x, version)), Decoy>;
};
}  // namespace exact_overload

// A private member shows only in that it makes its name ambiguous in a derived class.
struct HookNames {
  int pup;
  int serialize;
};
template <class T>
struct WithHookNames : T, HookNames {};

template <class T>
concept Derivable =
    std::is_class_v<T> && !std::is_final_v<T> &&
    (!std::is_polymorphic_v<T> || std::is_destructible_v<T> || std::is_abstract_v<T>);

template <class T>
concept NamesPup = Derivable<T> && !requires { &WithHookNames<T>::pup; };

template <class T>
concept NamesSerialize = Derivable<T> && !requires { &WithHookNames<T>::serialize; };

/// A public `serialize` that belongs to some other scheme than Boost's.
template <class T>
concept OtherSerialize = requires { &T::serialize; } || requires(T& x) {
  x.serialize();
} || requires(T& x, boost::archive::binary_oarchive& archive) { x.serialize(archive); };

template <class T>
struct Hooks {
  static consteval bool member_pup() { return Access::declares_pup<T>(); }
  static consteval bool free_pup() { return exact_overload::OfPup<T>; }
  static consteval bool any_pup() { return Access::has_pup<T>() || any_overload::Found<T>; }
  static consteval bool hides_serialize() {
    if constexpr (NamesSerialize<T>) return !Access::has_serialize<T>() && !OtherSerialize<T>;
    return false;
  }
  static consteval bool boost_serialize() {
    return Access::has_serialize<T>() || exact_overload::OfSerialize<T> || hides_serialize();
  }

  /// Whether T adds members to a base whose serialize it only inherits.
  static consteval bool outgrows_serialize() {
    return !exact_overload::OfSerialize<T> && sizeof(T) > sizeof(*Access::serialize_owner<T>());
  }

  template <class P>
  [[gnu::always_inline]] static void call_pup(P& p, T& x) {
    if constexpr (member_pup()) {
      Access::call_pup(p, x);
    } else {
      any_overload::call(p, x);
    }
  }
};

}  // namespace detail
}  // namespace amulet
