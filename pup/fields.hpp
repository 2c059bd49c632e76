// Reaches the fields of an aggregate. Unlike Boost.PFR, it sees a C array as one field, and it
// answers "no" where it cannot look inside a type, so that the caller can word the error.
#pragma once

#include <boost/preprocessor/repetition/enum_params.hpp>
#include <boost/preprocessor/repetition/repeat_from_to.hpp>
#include <cstddef>
#include <type_traits>
#include <utility>

namespace amulet::detail {

template <class... T>
struct Types {};

inline constexpr std::size_t max_fields = 64;

struct AnyField {
  template <class T>
  operator T() const;
};

template <class Derived>
struct AnyBase {
  template <class T>
    requires std::is_base_of_v<T, Derived> && (!std::is_same_v<T, Derived>)
  operator T() const;
};

/// `fits<T, More...>`: T takes N empty braces, then More. `visit` hands `f` the fields' declared
/// types and the fields. The language has no way to write either once for every N.
template <std::size_t N>
struct Arity;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define AMULET_BRACES(z, n, unused) {},
#define AMULET_FIELD_TYPE(z, n, unused) , decltype(f##n)
#define AMULET_ARITY(z, n, unused)                                          \
  template <>                                                               \
  struct Arity<n> {                                                         \
    template <class T, class... More>                                       \
    static constexpr bool fits =                                            \
        requires { T{BOOST_PP_REPEAT_##z(n, AMULET_BRACES, ) More{}...}; }; \
    template <class T, class F>                                             \
    static auto visit(T& x, F f) {                                          \
      auto& [BOOST_PP_ENUM_PARAMS_Z(z, n, f)] = x;                          \
      return f(Types<T BOOST_PP_REPEAT_##z(n, AMULET_FIELD_TYPE, )>{},      \
               BOOST_PP_ENUM_PARAMS_Z(z, n, f));                            \
    }                                                                       \
  };
BOOST_PP_REPEAT_FROM_TO(1, 65, AMULET_ARITY, )
#undef AMULET_ARITY
#undef AMULET_FIELD_TYPE
#undef AMULET_BRACES
// NOLINTEND(bugprone-macro-parentheses)

template <class T, std::size_t... I>
consteval bool takes_values(std::index_sequence<I...> /*fields*/) {
  return requires { T{(void(I), AnyField{})...}; };
}

/// Counts by values, which suits fields that `{}` cannot initialize, but miscounts C arrays.
template <class T, std::size_t N = max_fields + 1>
consteval std::size_t count_by_values() {
  if constexpr (N == 0 || takes_values<T>(std::make_index_sequence<N>{})) {
    return N > max_fields ? 0 : N;
  } else {
    return count_by_values<T, N - 1>();
  }
}

// NOLINTBEGIN(bugprone-branch-clone): each case guards the instantiation of the next.
template <class T, std::size_t N = 1>
consteval std::size_t count_by_braces() {
  if constexpr (!Arity<N>::template fits<T>) {
    return count_by_values<T>();
  } else if constexpr (N == max_fields) {
    return Arity<N>::template fits<T, AnyField> ? 0 : N;
  } else if constexpr (Arity<N + 1>::template fits<T>) {
    return count_by_braces<T, N + 1>();
  } else if constexpr (Arity<N>::template fits<T, AnyField>) {
    return count_by_values<T>();
  } else {
    return N;
  }
}
// NOLINTEND(bugprone-branch-clone)

/// An aggregate without a base class, of 1 to `max_fields` fields.
template <class T>
concept OpenAggregate = std::is_class_v<T> && std::is_aggregate_v<T> &&
                        !requires { T{AnyBase<T>{}}; } && (count_by_braces<T>() > 0);

template <class T>
using ArityOf = Arity<count_by_braces<T>()>;

struct ListFields {
  template <class T, class... Field>
  Types<Field...> operator()(Types<T, Field...> /*types*/, const auto&... /*fields*/) const {
    return {};
  }
};

template <class T>
using FieldTypes = decltype(ArityOf<T>::visit(std::declval<T&>(), ListFields{}));

}  // namespace amulet::detail
