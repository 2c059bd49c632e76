// Reads the parameters and result of a method or an inbox, and refuses calls that cannot work.
#pragma once

#include <type_traits>
#include <utility>

#include "amulet/runtime/collectives/operations.hpp"
#include "amulet/runtime/messages/arguments.hpp"
#include "amulet/runtime/objects/inbox.hpp"
#include "amulet/runtime/objects/object_class.hpp"
#include "amulet/runtime/tasks/task.hpp"

namespace amulet::detail {

template <class R>
struct ResultOf {
  using Type = Wire<R>;
};
template <class R>
struct ResultOf<Task<R>> {
  using Type = Wire<R>;
};

template <class C, class R, class... P>
struct Signature {
  using Class = C;
  using Returned = R;
  using Result = typename ResultOf<R>::Type;
  using Parameters = Types<P...>;
};

struct NoSignature {
  using Class = void;
  using Result = void;
  using Parameters = Types<>;
};

template <class C, class R, class... P>
Signature<C, R, P...> signature_of(R (C::*)(P...));
template <class C, class R, class... P>
Signature<C, R, P...> signature_of(R (C::*)(P...) const);
template <class C, class... Args>
Signature<C, void, Tag, Args...> signature_of(Inbox<Args...> C::*);
NoSignature signature_of(...);

template <auto M>
using SignatureOf = decltype(signature_of(M));
template <auto M>
using ParametersOf = typename SignatureOf<M>::Parameters;
template <auto M>
using ResultOfMethod = typename SignatureOf<M>::Result;

template <auto M>
inline constexpr bool is_inbox = std::is_member_object_pointer_v<decltype(M)>;

template <auto M, class T, class... Values>
decltype(auto) invoke_method(T& instance, Values&&... values) {
  if constexpr (is_inbox<M>) {
    store_of(instance.*M).put(std::forward<Values>(values)...);
  } else {
    return (instance.*M)(std::forward<Values>(values)...);
  }
}

template <class P>
inline constexpr bool is_mutable_reference =
    std::is_lvalue_reference_v<P> && !std::is_const_v<std::remove_reference_t<P>>;
template <class E, std::size_t Extent>
inline constexpr bool is_mutable_reference<std::span<E, Extent>> = !std::is_const_v<E>;

/// Stops at the first type that cannot travel, so that there is one error.
template <class W = void, class... Rest>
consteval bool check_values() {
  if constexpr (std::is_void_v<W>) {
    return true;
  } else if constexpr (!check_puppable<W>()) {
    return false;
  } else if constexpr (!Access::can_make<W>) {
    static_assert(Access::can_make<W>,
                  "amulet: a value that travels needs a default constructor to be unpacked into.");
    return false;
  } else {
    return check_values<Rest...>();
  }
}

template <class... P>
consteval bool check_parameters(Types<P...> /*parameters*/) {
  constexpr bool kMutable = (is_mutable_reference<P> || ...);
  static_assert(!kMutable,
                "amulet: a remote method cannot take a mutable reference, because the caller would "
                "never see the change; take it by value or by const reference.");
  if constexpr (kMutable) {
    return false;
  } else {
    return check_values<Wire<P>...>();
  }
}

/// One at a time, so that the error names the two types.
template <class Argument, class Parameter>
consteval bool check_argument() {
  if constexpr (std::is_same_v<Parameter, Tag>) {
    static_assert(Feeds<Argument, Tag>, "amulet: a tag is written amulet::Tag{...}.");
  } else {
    static_assert(Feeds<Argument, Parameter>,
                  "amulet: an argument does not convert to the type of the method's parameter.");
  }
  return Feeds<Argument, Parameter>;
}

template <class... P, class... Args>
consteval bool check_arguments(Types<P...> /*parameters*/, Types<Args...> /*arguments*/) {
  if constexpr (sizeof...(P) != sizeof...(Args)) {
    static_assert(sizeof...(P) == sizeof...(Args),
                  "amulet: the number of arguments differs from the method's parameters; an inbox "
                  "takes a Tag first.");
    return false;
  } else {
    return (check_argument<Args, P>() && ...);
  }
}

template <class T, auto M>
consteval bool check_method() {
  constexpr bool kMember = std::is_base_of_v<typename SignatureOf<M>::Class, T>;
  static_assert(kMember, "amulet: name a method or an Inbox of the proxy's class, as in &T::name.");
  if constexpr (kMember) {
    return check_parameters(ParametersOf<M>{});
  } else {
    return false;
  }
}

template <class T, auto M, class... Args>
consteval bool check_send() {
  if constexpr (check_method<T, M>()) {
    return check_arguments(ParametersOf<M>{}, Types<Args...>{});
  } else {
    return false;
  }
}

template <class T, auto M, class... Args>
consteval bool check_call() {
  if constexpr (check_send<T, M, Args...>()) {
    return check_values<ResultOfMethod<M>>();
  } else {
    return false;
  }
}

template <class T, class... Args>
consteval bool check_construction() {
  if constexpr (!std::is_base_of_v<ObjectBase, T>) {
    static_assert(std::is_base_of_v<ObjectBase, T>,
                  "amulet: the class must derive from Element, Branch, NodeBranch or Chare.");
    return false;
  } else if constexpr (!check_values<ConstructorWire<Args>...>()) {
    return false;
  } else if constexpr (!std::is_constructible_v<T, ConstructorWire<Args>...>) {
    static_assert(std::is_constructible_v<T, ConstructorWire<Args>...>,
                  "amulet: the class has no public constructor that takes these arguments.");
    return false;
  } else if constexpr (has_own_pup<T> && !Access::can_make<T>) {
    static_assert(Access::can_make<T>,
                  "amulet: an object with a pup needs a default constructor to be unpacked into.");
    return false;
  } else {
    return true;
  }
}

}  // namespace amulet::detail
