// Converts between a user's index and its key, and writes it for people.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>

#include "amulet/pup/pup.hpp"
#include "amulet/runtime/messages/key.hpp"
#include "amulet/runtime/objects/index.hpp"

namespace amulet::detail {

template <class I>
inline constexpr bool is_grid_index = false;
template <std::size_t N>
inline constexpr bool is_grid_index<Index<N>> = true;

/// An index type that a dense array can have. Its keys then count in row-major order.
template <class I>
concept DenseIndex = std::integral<I> || is_grid_index<I>;

std::string describe_coordinates(std::span<const int> coordinates);
std::string describe_bytes(Bytes packed);
[[noreturn]] void reject_index(const std::type_info& element, const std::string& index,
                               Shape shape);

template <class I>
std::string describe_index(const I& index) {
  if constexpr (std::integral<I>) {
    return std::to_string(index);
  } else if constexpr (is_grid_index<I>) {
    return describe_coordinates({index.data(), I::size()});
  } else if constexpr (std::convertible_to<const I&, std::string_view>) {
    return '"' + std::string(std::string_view(index)) + '"';
  } else if constexpr (requires { std::string(to_string(index)); }) {
    return to_string(index);
  } else {
    return describe_bytes(pack(index));
  }
}

template <DenseIndex I>
Shape shape_of(const I& extents) {
  if constexpr (std::integral<I>) {
    if (!std::in_range<int>(+extents)) throw Error("an array's extent must be under 2^31");
    const int extent = static_cast<int>(extents);
    return Shape({&extent, 1});
  } else {
    return Shape({extents.data(), I::size()});
  }
}

/// Throws if `shape` is dense and does not hold `index`. The error names `element`.
template <class I>
[[gnu::always_inline]] inline Key key_of(const I& index, Shape shape,
                                         const std::type_info& element) {
  if constexpr (std::integral<I>) {
    const auto number = static_cast<std::uint64_t>(index);  // NOLINT(*-signed-char-misuse)
    if (shape && number >= shape.count()) [[unlikely]] {
      reject_index(element, describe_index(index), shape);
    }
    if constexpr (sizeof(I) < sizeof number) {
      return Key(number & UINT32_MAX);
    } else if (number <= INT64_MAX) {
      return Key(number);
    }
  } else if constexpr (is_grid_index<I>) {
    if (shape) {
      std::uint64_t number = 0;
      for (std::size_t d = 0; d < I::size(); ++d) {
        const int extent = shape.extents()[d];
        if (index[d] < 0 || index[d] >= extent) [[unlikely]] {
          reject_index(element, describe_index(index), shape);
        }
        number = number * extent + index[d];
      }
      return Key(number);
    }
  }
  return Key::of_packed(index);
}

template <class I>
I index_of(const Key& key, [[maybe_unused]] const Shape& shape) {
  if constexpr (std::integral<I>) {
    if (sizeof(I) < sizeof(std::uint64_t) || key.is_number()) return static_cast<I>(key.number());
  } else if constexpr (is_grid_index<I>) {
    if (key.is_number()) {
      I index;
      std::uint64_t number = key.number();
      for (std::size_t d = I::size() - 1; d > 0; --d) {
        index[d] = static_cast<int>(number % shape.extents()[d]);
        number /= shape.extents()[d];
      }
      index[0] = static_cast<int>(number);
      return index;
    }
  }
  return unpack<I>(key.bytes());
}

template <class I>
concept Ordered = requires(const I& index) {
  { index < index } -> std::convertible_to<bool>;
};

/// Index order: that of the index type's `<`, or without one, that of the keys.
template <class I>
bool comes_before(const Key& a, const Key& b, const Shape& shape) {
  if constexpr (Ordered<I>) {
    if (!shape) {
      const I left = index_of<I>(a, shape);
      const I right = index_of<I>(b, shape);
      if (left < right || right < left) return left < right;
    }
  }
  return a < b;
}

template <class I>
std::string describe_key(const Key& key, const Shape& shape) {
  return describe_index(index_of<I>(key, shape));
}

}  // namespace amulet::detail
