// Makes random values of any tested type and compares them, without the help of pup.
//
// A class takes part through `fields()`, which ties its members.
#pragma once

#include <algorithm>
#include <chrono>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <random>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <valarray>
#include <variant>
#include <vector>

namespace samples {

using Random = std::mt19937_64;

template <class T>
concept HasFields = requires(T& x) { x.fields(); };
template <class T>
concept Tuple = requires { std::tuple_size<T>::value; };
template <class T>
concept Variant = requires(T& x) { x.valueless_by_exception(); };
template <class T>
concept Nullable = requires(T& x) { *x, x.reset(); };
template <class T>
concept Adaptor = requires { typename T::container_type; };

template <class T>
void randomize(Random& random, T& x);

template <class T>
T make(Random& random) {
  T x{};
  randomize(random, x);
  return x;
}

template <class T>
void randomize_container(Random& random, T& x) {
  // Few items of a class, so that a recursive one ends.
  const std::size_t count =
      HasFields<typename T::value_type> ? random() % 2 * (random() % 4) : random() % 12;
  if constexpr (requires { x.resize(count); }) {
    x.resize(count);
    for (auto&& item : x) item = make<typename T::value_type>(random);
  } else {
    for (std::size_t i = 0; i < count; ++i) {
      if constexpr (Adaptor<T>) {
        x.push(make<typename T::value_type>(random));
      } else if constexpr (requires { typename T::mapped_type; }) {
        auto key = make<typename T::key_type>(random);
        x.emplace(std::move(key), make<typename T::mapped_type>(random));
      } else {
        x.insert(make<typename T::key_type>(random));
      }
    }
  }
}

template <class T>
void randomize(Random& random, T& x) {
  if constexpr (HasFields<T>) {
    auto fields = x.fields();
    randomize(random, fields);
  } else if constexpr (std::is_enum_v<T>) {
    x = static_cast<T>(make<std::underlying_type_t<T>>(random));
  } else if constexpr (std::is_same_v<T, bool>) {
    x = random() % 2 == 0;
  } else if constexpr (std::is_floating_point_v<T>) {
    x = static_cast<T>(static_cast<std::int64_t>(random())) / 7;
  } else if constexpr (std::is_scalar_v<T> || std::is_same_v<T, __int128_t>) {
    const __uint128_t high = random();
    x = static_cast<T>(high << 64 | random());
  } else if constexpr (std::is_array_v<T>) {
    for (auto& item : x) randomize(random, item);
  } else if constexpr (Tuple<T>) {
    std::apply([&](auto&... item) { (randomize(random, item), ...); }, x);
  } else if constexpr (Variant<T>) {
    [&]<std::size_t... I>(std::size_t chosen, std::index_sequence<I...>) {
      ((I == chosen ? randomize(random, x.template emplace<I>()) : void()), ...);
    }(random() % std::variant_size_v<T>, std::make_index_sequence<std::variant_size_v<T>>{});
  } else if constexpr (Nullable<T>) {
    using Value = std::remove_cvref_t<decltype(*x)>;
    x.reset();
    if (random() % 3 == 0) return;
    if constexpr (requires { x.get(); }) {
      x = std::make_unique<Value>(make<Value>(random));
    } else {
      x.emplace(make<Value>(random));
    }
  } else if constexpr (requires { x.imag(); }) {
    x.real(make<typename T::value_type>(random));
    x.imag(make<typename T::value_type>(random));
  } else if constexpr (requires { x.to_ulong(); }) {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = make<bool>(random);
  } else if constexpr (requires { x.time_since_epoch(); }) {
    x = T(make<typename T::duration>(random));
  } else if constexpr (requires { typename T::period; }) {
    x = T(make<typename T::rep>(random));
  } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
    x = T("/a b") / std::to_string(random());
  } else if constexpr (requires { x.discard(1); }) {
    x.seed(random());
    x.discard(random() % 100);
  } else if constexpr (!std::is_empty_v<T>) {
    randomize_container(random, x);
  }
}

template <class T>
bool same(const T& a, const T& b) {
  if constexpr (HasFields<T>) {
    return same(const_cast<T&>(a).fields(), const_cast<T&>(b).fields());
  } else if constexpr (Tuple<T>) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return (same(std::get<I>(a), std::get<I>(b)) && ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>{});
  } else if constexpr (Nullable<T>) {
    return a && b ? same(*a, *b) : !a && !b;
  } else if constexpr (Adaptor<T>) {
    const auto next = [](const auto& x) {
      if constexpr (requires { x.top(); }) {
        return x.top();
      } else {
        return x.front();
      }
    };
    T left = a;
    T right = b;
    for (; !left.empty() && !right.empty(); left.pop(), right.pop()) {
      if (!same(next(left), next(right))) return false;
    }
    return left.empty() && right.empty();
  } else if constexpr (std::is_array_v<T> || requires(T& x) { x.resize(0); }) {
    using std::begin, std::end;
    return std::equal(begin(a), end(a), begin(b), end(b),
                      [](const auto& x, const auto& y) { return same(x, y); });
  } else if constexpr (std::is_empty_v<T>) {
    return true;
  } else {
    return a == b;
  }
}

}  // namespace samples
