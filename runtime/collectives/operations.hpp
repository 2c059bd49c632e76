// The operations of reductions, and how they reach into vectors, tuples and aggregates.
#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "amulet/pup/fields.hpp"
#include "amulet/pup/pup.hpp"

namespace amulet {
namespace detail {

template <class V>
concept TupleLike = requires(V& value) {
  std::tuple_size<V>::value;
  std::get<0>(value);
};

template <class V>
concept Text = std::is_same_v<V, std::string>;

/// Specialized for a library's matrices.
template <class V>
inline constexpr bool is_matrix = false;

template <class V>
concept Sequence = !is_matrix<V> && std::ranges::random_access_range<V> && !Text<V>;

/// A built-in operation takes these whole, and looks inside the rest.
template <class V>
concept Whole = !is_matrix<V> && !Sequence<V> && !TupleLike<V>;

template <class V>
auto tie_fields(V& value) {
  return ArityOf<V>::visit(value,
                           [](auto /*types*/, auto&... field) { return std::tie(field...); });
}

[[noreturn]] void reject_lengths(std::size_t left, std::size_t right);
[[noreturn]] void reject_shapes(std::pair<long, long> left, std::pair<long, long> right);

/// Apart from any visitor's type, so that the error comes once.
template <class V>
void reject_combining() {
  static_assert(OpenAggregate<V>, "amulet: this operation cannot combine values of this type.");
}

/// Calls `visit` on each pair of corresponding parts of two values.
template <class V, class Visit>
void each_part(V& into, V& from, const Visit& visit) {
  if constexpr (Sequence<V>) {
    if (std::size(into) != std::size(from)) reject_lengths(std::size(into), std::size(from));
    for (std::size_t i = 0; i < std::size(into); ++i) {
      if constexpr (std::is_lvalue_reference_v<decltype(into[i])>) {
        visit(into[i], from[i]);
      } else {  // A vector<bool> has no references to give.
        std::ranges::range_value_t<V> left = into[i];
        std::ranges::range_value_t<V> right = from[i];
        visit(left, right);
        into[i] = left;
      }
    }
  } else if constexpr (requires {
                         requires is_matrix<V>;
                         into.array();
                       }) {
    if (into.rows() != from.rows() || into.cols() != from.cols()) {
      reject_shapes({into.rows(), into.cols()}, {from.rows(), from.cols()});
    }
    for (long i = 0; i < into.size(); ++i) visit(into.data()[i], from.data()[i]);
  } else if constexpr (TupleLike<V>) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      (visit(std::get<I>(into), std::get<I>(from)), ...);
    }(std::make_index_sequence<std::tuple_size_v<V>>{});
  } else if constexpr (OpenAggregate<V>) {
    auto left = tie_fields(into);
    auto right = tie_fields(from);
    each_part(left, right, visit);
  } else {
    reject_combining<V>();
  }
}

/// Whether `Op` combines two values of `V` as they are. It returns the result or updates the first.
template <class Op, class V>
concept Combines = requires(const Op& op, V& into, V&& from) {
  { op(into, std::move(from)) } -> std::same_as<void>;
} || requires(const Op& op, V&& value) {
  { op(std::move(value), std::move(value)) } -> std::convertible_to<V>;
};

/// `from` may be moved from.
template <class Op, class V>
void combine(const Op& op, V& into, V& from) {
  if constexpr (!Combines<Op, V>) {
    each_part(into, from, [&](auto& left, auto& right) { combine(op, left, right); });
  } else if constexpr (requires {
                         { op(into, std::move(from)) } -> std::same_as<void>;
                       }) {
    op(into, std::move(from));
  } else {
    into = static_cast<V>(op(std::move(into), std::move(from)));
  }
}

/// Makes `value` the result of combining nothing. Returns false if there is no such thing.
template <class Op, class V>
bool set_identity(const Op& op, V& value) {
  if constexpr (!Combines<Op, V>) {
    bool found = true;
    each_part(value, value, [&](auto& part, auto&) { found = set_identity(op, part) && found; });
    return found;
  } else if constexpr (requires { op.template identity<V>(); }) {
    value = op.template identity<V>();
    return true;
  } else if constexpr (requires { value = op.identity(); }) {
    value = op.identity();
    return true;
  } else {
    return false;
  }
}

[[gnu::cold]] void warn_of_narrow_sum(const std::type_info& type);

/// C++ adds bools and short integers as ints, and a reduction must then cut the sum down again.
template <class V>
V add_up(const V& a, const V& b) {
  if constexpr (std::is_integral_v<V> && sizeof(V) < sizeof(int)) {
    if (static_cast<V>(a + b) != a + b) {
      [[maybe_unused]] static const bool warned = (warn_of_narrow_sum(typeid(V)), true);
    }
  }
  return static_cast<V>(a + b);
}

struct Sum {
  template <Whole V>
    requires requires(V value) { value + value; }
  V operator()(const V& a, const V& b) const {
    return detail::add_up(a, b);
  }
  template <class V>
  V identity() const {
    return V{};
  }
};

struct Product {
  template <Whole V>
    requires requires(V value) { value* value; }
  V operator()(const V& a, const V& b) const {
    return static_cast<V>(a * b);
  }
  template <std::constructible_from<int> V>
  V identity() const {
    return V(1);
  }
};

/// An aggregate that has its own `<` is compared whole, which gives "minimum and where".
template <bool Largest>
struct Extreme {
  template <Whole V>
    requires requires(V value) { value < value; }
  V operator()(const V& a, const V& b) const {
    // A NaN wins, whichever side it is on, so that the result does not depend on placement.
    // It is never compared, as that would trap.
    if constexpr (std::floating_point<V>) {
      if (__builtin_isunordered(a, b)) return __builtin_isnan(b) ? b : a;
      return (Largest ? __builtin_isless(a, b) : __builtin_isless(b, a)) ? b : a;
    } else {
      return (Largest ? a < b : b < a) ? b : a;
    }
  }
};

/// Compares values whole, whatever they hold.
template <bool Largest>
struct WholeExtreme {
  template <class V>
  V operator()(const V& a, const V& b) const {
    if constexpr (std::floating_point<V>) {
      return Extreme<Largest>{}(a, b);
    } else if constexpr (requires {
                           { a < b } -> std::convertible_to<bool>;
                         }) {
      return (Largest ? a < b : b < a) ? b : a;
    } else {
      static_assert(!std::is_same_v<V, V>,
                    "amulet: op::least and op::greatest need a type with <.");
    }
  }
};

template <bool All>
struct Logical {
  template <class V>
    requires std::is_arithmetic_v<V>
  V operator()(V a, V b) const {
    return All ? a && b : a || b;
  }
  template <class V>
  V identity() const {
    return All;
  }
};

template <char Sign>
struct Bitwise {
  template <Whole V>
    requires requires(V value) { value ^ value; }
  V operator()(const V& a, const V& b) const {
    return static_cast<V>(Sign == '&' ? a & b : Sign == '|' ? a | b : a ^ b);
  }
  template <class V>
  V identity() const {
    if constexpr (std::is_same_v<V, bool>) {
      return Sign == '&';
    } else {
      return Sign == '&' ? static_cast<V>(~V{}) : V{};
    }
  }
};

struct Concat {
  template <std::ranges::range V>
    requires requires(V value) { value.insert(value.end(), *value.begin()); }
  void operator()(V& into, V&& from) const {
    if constexpr (std::ranges::random_access_range<V>) {
      into.insert(into.end(), std::make_move_iterator(from.begin()),
                  std::make_move_iterator(from.end()));
    } else {
      std::move(from.begin(), from.end(), std::inserter(into, into.end()));
    }
  }
  template <class V>
  V identity() const {
    return V{};
  }
};

/// Reductions keep its floating-point parts in an ExactAccumulator each.
struct ExactSum {
  template <class V>
    requires std::is_arithmetic_v<V>
  V operator()(V a, V b) const {
    return detail::add_up(a, b);
  }
  template <class V>
  V identity() const {
    return V{};
  }
};

}  // namespace detail

/// Any puppable function object is an operation too, if it is associative and commutative. It
/// returns the combination of two values, or updates its first; `identity()` is optional.
namespace op {
inline constexpr detail::Sum sum;
inline constexpr detail::Product product;
inline constexpr detail::Extreme<false> min;
inline constexpr detail::Extreme<true> max;
/// These compare whole values with `<`, so that a pair gives an extreme and where it is.
inline constexpr detail::WholeExtreme<false> least;
inline constexpr detail::WholeExtreme<true> greatest;
inline constexpr detail::Logical<true> logical_and;
inline constexpr detail::Logical<false> logical_or;
inline constexpr detail::Bitwise<'&'> bit_and;
inline constexpr detail::Bitwise<'|'> bit_or;
inline constexpr detail::Bitwise<'^'> bit_xor;
/// Joins vectors, strings or other containers, in no promised order.
inline constexpr detail::Concat concat;
/// The correctly rounded sum, and so the same bits for any placement.
inline constexpr detail::ExactSum exact_sum;
}  // namespace op

}  // namespace amulet
