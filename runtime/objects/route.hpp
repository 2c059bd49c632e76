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
/// RouteSpec is stored once a process, and travels by value. A process's first few stay for good,
/// so that copying their proxies counts nothing. Later ones go with their last Route.
class Route {
 public:
  static constexpr std::uint32_t kFirstCountedSlot = 64;

  Route() = default;
  explicit Route(RouteSpec spec);
  [[gnu::always_inline]] Route(const Route& other) : bits_(other.bits_) { count_copy(); }
  [[gnu::always_inline]] Route& operator=(Route other) noexcept {
    std::swap(bits_, other.bits_);
    return *this;
  }
  [[gnu::always_inline]] ~Route() {
    if (is_counted()) [[unlikely]] {
      release(bits_);
    }
  }

  /// Whether it has a strategy.
  explicit operator bool() const { return slot() != 0; }
  bool in_order() const { return bits_ % 2 != 0; }
  bool is_plain() const { return bits_ == 0; }
  void set_in_order(bool in_order) { bits_ = (2 * slot()) + (in_order ? 1 : 0); }
  /// Small, and valid in this process only.
  std::uint32_t slot() const { return bits_ / 2; }
  /// It lasts as long as this does.
  const RouteSpec& spec() const;
  /// Never 0, and the same in every process.
  std::uint64_t id() const;

  friend auto operator<=>(const Route&, const Route&) = default;

  [[gnu::always_inline]] void pup(auto& p) {
    if constexpr (std::is_same_v<decltype(p), Unpacker&>) {
      std::uint8_t flags = 0;
      p | flags;
      if ((flags | bits_) != 0) [[unlikely]] {
        p.aside([this, flags](Unpacker& copy) { carry(copy, flags); });
      }
    } else if (is_plain()) [[likely]] {
      p | std::uint8_t{0};
    } else {
      p.aside([this](auto& copy) { carry(copy | packed_flags(), packed_flags()); });
    }
  }

 private:
  friend struct Handling;

  static constexpr std::uint8_t kHasStrategy = 1;
  static constexpr std::uint8_t kInOrder = 2;

  bool is_counted() const { return bits_ >= 2 * kFirstCountedSlot; }
  [[gnu::always_inline]] void count_copy() const {
    if (is_counted()) [[unlikely]] {
      retain(bits_);
    }
  }
  [[gnu::cold]] static void retain(std::uint32_t bits) noexcept;
  [[gnu::cold]] static void release(std::uint32_t bits) noexcept;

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

}  // namespace amulet::detail
