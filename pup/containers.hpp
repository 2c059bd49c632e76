// How containers are packed: a 64-bit length, then the items.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "amulet/pup/codecs.hpp"

namespace amulet::detail {

/// Visits one item. One that packs to nothing gets a filler byte, so that every length is bounded
/// by the input that is left.
void pup_item(auto& p, auto& item) {
  const std::uint64_t before = p.mark();
  p.visit(item);
  if (p.mark() == before) pup_flag(p, false);
}

/// A string, vector or valarray of flat items, as one copy.
template <class Item>
struct BlockCodec : Visits<Item> {
  template <class P>
  static void run(P& p, auto& x) {
    const std::size_t count = p.length(x.size(), sizeof(Item));
    const std::size_t bytes = count * sizeof(Item);
    if constexpr (P::unpacking()) {
      if constexpr (requires(const Item* items) { x.assign(items, items); }) {
        if (p.holds(bytes, alignof(Item))) {  // Saves filling the items with zeros first.
          const auto* items = reinterpret_cast<const Item*>(p.borrow(bytes));
          x.assign(items, items + count);
          return;
        }
      }
      x.resize(count);
    }
    if (count != 0) p.raw(__builtin_addressof(x[0]), bytes);
  }
};

template <class Item>
struct ValarrayCodec : Makes<Item> {
  template <class P>
  static void run(P& p, auto& x) {
    const std::size_t count = p.length(x.size(), 1);
    if constexpr (P::unpacking()) x.resize(count);
    for (std::size_t i = 0; i < count; ++i) pup_item(p, x[i]);
  }
};

/// A bitset or a vector<bool>, eight bits to a byte.
struct BitsCodec : Visits<> {
  template <class P>
  static void run(P& p, auto& x) {
    std::uint64_t count = x.size();
    if constexpr (requires { x.resize(count); }) {
      p.visit(count);
      if constexpr (P::unpacking()) {
        if (count / 8 > p.remaining()) fail_length(p.subject(), count, p.remaining());
        x.resize(count);
      }
    }
    for (std::size_t first = 0; first < count; first += 8) {
      const std::size_t bits = count - first < 8 ? count - first : 8;
      std::uint8_t byte = 0;
      if constexpr (!P::unpacking()) {
        for (std::size_t i = 0; i < bits; ++i) byte |= x[first + i] ? 1U << i : 0U;
      }
      p.visit(byte);
      if constexpr (P::unpacking()) {
        for (std::size_t i = 0; i < bits; ++i) x[first + i] = ((byte >> i) & 1U) != 0;
      }
    }
  }
};

/// Empties `x` and reserves for `count` items, though never far more than the input could fill.
template <class T>
void make_room(T& x, std::size_t count, std::uint64_t input_left) {
  x.clear();
  if constexpr (requires { x.reserve(count); }) {
    const std::size_t plausible = 64 * input_left / sizeof(typename T::value_type);
    x.reserve(count < plausible ? count : plausible);
  }
}

template <class Item>
struct SequenceCodec : Makes<Item> {
  template <class P>
  static void run(P& p, auto& x) {
    if constexpr (P::unpacking()) {
      const std::size_t count = p.length(0, 1);
      make_room(x, count, p.remaining());
      for (std::size_t i = 0; i < count; ++i) {
        emplace_default<Item>([&x](auto... fresh) { x.emplace_back(fresh...); });
        pup_item(p, x.back());
      }
    } else {
      p.length(x.size(), 1);
      for (Item& item : x) pup_item(p, item);
    }
  }
};

template <class Item>
struct ForwardListCodec : Makes<Item> {
  template <class P>
  static void run(P& p, auto& x) {
    if constexpr (P::unpacking()) {
      x.clear();
      auto last = x.before_begin();
      for (std::size_t left = p.length(0, 1); left > 0; --left) {
        last =
            emplace_default<Item>([&](auto... fresh) { return x.emplace_after(last, fresh...); });
        pup_item(p, *last);
      }
    } else {
      p.length(static_cast<std::size_t>(std::distance(x.begin(), x.end())), 1);
      for (Item& item : x) pup_item(p, item);
    }
  }
};

/// A set, or with `Mapped` a map. A comparison or hash that has state travels with it.
template <class T, class Rules, class... Mapped>
struct KeyedCodec;

template <class T, class... Rule, class... Mapped>
struct KeyedCodec<T, Types<Rule...>, Mapped...> : Makes<typename T::key_type, Rule..., Mapped...> {
  static constexpr bool is_map = sizeof...(Mapped) != 0;

  template <class P>
  static void run(P& p, T& x) {
    if constexpr (!(std::is_empty_v<Rule> && ...)) pup_rules(p, x);
    const std::size_t count = p.length(x.size(), 1);
    if constexpr (P::unpacking()) {
      make_room(x, count, p.remaining());
      for (std::size_t i = 0; i < count; ++i) unpack_entry(p, x);
      if (x.size() != count) fail_unpack(p.subject(), "the input is corrupt: a key comes twice");
    } else if constexpr (is_map) {
      for (auto&& entry : x) {
        pup_item(p, entry.first);
        p.visit(entry.second);
      }
    } else {
      for (const auto& key : x) pup_item(p, key);
    }
  }

  static void unpack_entry(auto& p, T& x) {
    auto key = Access::make<typename T::key_type>();
    pup_item(p, key);
    if constexpr (is_map) {
      const auto entry = emplace_default<typename T::mapped_type>([&](auto... fresh) {
        return x.emplace_hint(x.end(), std::piecewise_construct,
                              std::forward_as_tuple(std::move(key)), std::make_tuple(fresh...));
      });
      p.visit(entry->second);
    } else {
      x.emplace_hint(x.end(), std::move(key));
    }
  }

  template <class P>
  static void pup_rules(P& p, T& x) {
    if constexpr (requires { x.key_comp(); }) {
      auto compare = x.key_comp();
      p.visit(compare);
      if constexpr (P::unpacking()) x = T(compare);
    } else {
      auto hash = x.hash_function();
      auto equal = x.key_eq();
      p.visit(hash);
      p.visit(equal);
      if constexpr (P::unpacking()) x = T(0, hash, equal);
    }
  }
};

/// A stack or queue, or with `Compare` a priority queue.
template <class T, class... Compare>
struct AdaptorCodec : Visits<typename T::container_type, Compare...> {
  struct Opened : T {
    static void run(auto& p, T& x) {
      p.visit(x.*&Opened::c);
      if constexpr (sizeof...(Compare) != 0) p.visit(x.*&Opened::comp);
    }
  };

  static void run(auto& p, T& x) { Opened::run(p, x); }
};

}  // namespace amulet::detail
