// Tag, which matches a message to the receive that wants it.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "amulet/pup/traits.hpp"

namespace amulet {

namespace detail {
struct TagParts;
}

/// Up to four integers or enumerators. Tags of different lengths differ.
class Tag {
 public:
  constexpr Tag() = default;
  template <class... Parts>
    requires(sizeof...(Parts) > 0 && ((std::integral<Parts> || std::is_enum_v<Parts>) && ...))
  constexpr explicit Tag(Parts... parts) {
    static_assert(sizeof...(Parts) <= kMostParts, "amulet: a Tag holds at most four integers.");
    std::size_t used = 0;
    ((parts_[used++] = static_cast<std::int64_t>(parts)), ...);
  }

  friend constexpr bool operator==(const Tag& a, const Tag& b) {
    return a.parts_[0] == b.parts_[0] && a.parts_[1] == b.parts_[1] && a.parts_[2] == b.parts_[2] &&
           a.parts_[3] == b.parts_[3];
  }

  void pup(auto& p) { p | parts_; }

 private:
  friend detail::TagParts;
  static constexpr std::size_t kMostParts = 4;
  static constexpr std::int64_t kUnused = INT64_MIN + 1;

  std::array<std::int64_t, kMostParts> parts_{kUnused, kUnused, kUnused, kUnused};
};

template <>
inline constexpr bool detail::is_flat<Tag> = true;

}  // namespace amulet
