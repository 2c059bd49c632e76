// The seam through which a communication strategy carries a proxy's messages between PEs.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "amulet/pup/pup.hpp"

namespace amulet::detail {

/// What `via` was given. Only the layer that owns strategies can read the bytes.
struct RouteSpec {
  std::string name;
  std::string kind;
  std::vector<std::byte> value;
  std::vector<std::byte> rounds;  ///< Empty if it has none.
};

/// How a proxy's messages travel: by which strategy, if any, and whether in order. Each distinct
/// RouteSpec is stored once a process, for good, and travels by value.
class Route {
 public:
  Route() = default;
  explicit Route(RouteSpec spec);

  /// Whether it has a strategy.
  explicit operator bool() const { return slot() != 0; }
  bool in_order() const { return bits_ % 2 != 0; }
  bool is_plain() const { return bits_ == 0; }
  void set_in_order(bool in_order) { bits_ = (2 * slot()) + (in_order ? 1 : 0); }
  /// Small, and valid in this process only.
  std::uint32_t slot() const { return bits_ / 2; }
  /// These two take a lock. An id is never 0, and is the same in every process.
  const RouteSpec& spec() const;
  std::uint64_t id() const;

  friend auto operator<=>(const Route&, const Route&) = default;

  [[gnu::always_inline]] void pup(auto& p) {
    if constexpr (std::is_same_v<decltype(p), Unpacker&>) {
      std::uint8_t flags = 0;
      p | flags;
      bits_ = 0;
      if (flags != 0) [[unlikely]] {
        p.aside([this, flags](Unpacker& copy) { carry(copy, flags); });
      }
    } else if (is_plain()) [[likely]] {
      p | std::uint8_t{0};
    } else {
      p.aside([*this](auto& copy) { carry(copy | packed_flags(), packed_flags()); });
    }
  }

 private:
  static constexpr std::uint8_t kHasStrategy = 1;
  static constexpr std::uint8_t kInOrder = 2;

  std::uint8_t packed_flags() const {
    return (slot() != 0 ? kHasStrategy : 0) | (in_order() ? kInOrder : 0);
  }
  void carry(Sizer& sizer, std::uint8_t flags) const;
  void carry(Packer& packer, std::uint8_t flags) const;
  void carry(Unpacker& unpacker, std::uint8_t flags);

  std::uint32_t bits_ = 0;  ///< One word, so that a send tests all of it at once.
};

/// Stands for deliveries that a round waits for.
struct Receipt {
  std::uint64_t route = 0;  ///< Its id, or 0 if no round waits.
  std::uint64_t epoch = 0;
};

/// The running object has sent all of its messages for the route's present round.
void end_round(Route route);

}  // namespace amulet::detail
