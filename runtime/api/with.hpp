// The options of a creation: with(Map{m}, BoundTo{b}, OnPe{k}, Priority{p}).
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <tuple>
#include <type_traits>

#include "amulet/runtime/objects/object.hpp"
#include "amulet/runtime/objects/placement.hpp"

namespace amulet {

template <class T>
class Array;

/// One of `amulet::map`, or a puppable `int operator()(const Index&, int num_pes) const`.
template <class M>
struct Map {
  M map;
};
template <class M>
Map(M) -> Map<M>;

/// Elements of the new array live and migrate with those of `partner` that have the same index.
template <class T>
struct BoundTo {
  Array<T> partner;
};
template <class T>
BoundTo(Array<T>) -> BoundTo<T>;

/// Where the new objects start.
struct OnPe {
  int pe;
};

/// Smaller runs first. The default is 0.
struct Priority {
  int value;
};

namespace detail {

/// The base of InOrder, whose name comes only with <amulet/compose.hpp>.
struct InOrderOption {};

struct ProxyAccess {
  static const Identity& identity_of(const auto& whole) { return whole.identity_; }
};

template <class Option>
inline constexpr bool shapes_array = false;
template <class M>
inline constexpr bool shapes_array<Map<M>> = true;
template <class T>
inline constexpr bool shapes_array<BoundTo<T>> = true;

/// The options without their types.
struct Choices {
  MapSpec map{};
  std::optional<Identity> partner{};
  std::optional<int> pe{};
  int priority = 0;

  template <class I>
  void add(OnPe option) {
    pe = option.pe;
  }
  template <class I>
  void add(Priority option) {
    priority = option.value;
  }
  template <class I, class T>
  void add(const BoundTo<T>& option) {
    static_assert(std::is_same_v<typename T::index_type, I>,
                  "amulet: bound arrays must have the same index type.");
    partner = ProxyAccess::identity_of(option.partner);
  }
  template <class I, class M>
  void add(const Map<M>& option) {
    if constexpr (std::is_same_v<M, MapKind>) {
      map.kind = option.map;
    } else if constexpr (std::is_invocable_r_v<int, const M&, const I&, int>) {
      map = {MapKind::user, 0, handler_of<UserMap<M, I>>.key, pack(option.map)};
    } else {
      static_assert(std::is_same_v<M, MapKind>,
                    "amulet: a map needs int operator()(const Index&, int num_pes) const.");
    }
  }
};

template <class... Options>
struct With {
  template <class I>
  Choices choices() const {
    Choices all;
    std::apply([&](const auto&... option) { (all.add<I>(option), ...); }, options);
    return all;
  }
  /// For an insert or a spawn.
  Choices choices_for_one() const {
    constexpr bool kMisplaced = (shapes_array<Options> || ...);
    static_assert(!kMisplaced, "amulet: Map and BoundTo apply only to the creation of an array.");
    if constexpr (kMisplaced) {
      return {};
    } else {
      return choices<int>();
    }
  }

  std::tuple<Options...> options;
};

}  // namespace detail

template <class... Options>
detail::With<Options...> with(Options... options) {
  return {{std::move(options)...}};
}

}  // namespace amulet
