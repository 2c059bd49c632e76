// An index of any type in the one form that the runtime compares, hashes and sends.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "amulet/pup/pup.hpp"
#include "amulet/runtime/machine/shared_bytes.hpp"
#include "amulet/runtime/machine/small_pool.hpp"

namespace amulet::detail {

/// Spreads the bits of two words over one.
[[gnu::always_inline]] inline std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  __extension__ const auto product = static_cast<unsigned __int128>(a) * b;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

/// A number under 2^63, or the packed bytes of an index, which it then owns.
class Key {
 public:
  /// Set in the code of a packed key, and in no number.
  static constexpr std::uint64_t kPacked = std::uint64_t{1} << 63;

  Key() = default;
  explicit Key(std::uint64_t number) : bits_(number << 1) {}
  explicit Key(Bytes packed);

  /// The same as Key(pack(index)), and for a flat index a few dozen instructions.
  template <class I>
  [[gnu::always_inline]] static Key of_packed(const I& index) {
    const std::size_t size = amulet::packed_size(index);
    Key key;
    Packer packer(key.allocate(size), size);
    packer | index;
    packer.expect_end();
    key.seal(size);
    return key;
  }

  Key(const Key& other) : bits_(other.is_number() ? other.bits_ : copy_bytes(other.bits_)) {}
  Key(Key&& other) noexcept : bits_(other.release()) {}
  Key& operator=(Key other) noexcept {
    std::swap(bits_, other.bits_);
    return *this;
  }
  ~Key() {
    if (!is_number()) free_small(stored(bits_), sizeof(Stored) + stored(bits_)->size);
  }

  bool is_number() const { return (bits_ & 1) == 0; }
  std::uint64_t number() const { return bits_ >> 1; }
  /// Empty for a number.
  Bytes bytes() const {
    if (is_number()) return {};
    return {reinterpret_cast<const std::byte*>(stored(bits_) + 1), stored(bits_)->size};
  }
  /// What messages carry and tables are searched by: the number, or a hash of the bytes. It is the
  /// same on every PE. Two packed keys may share one.
  std::uint64_t code() const { return is_number() ? number() : stored(bits_)->code; }

  friend bool operator==(const Key& a, const Key& b) {
    return a.bits_ == b.bits_ || (!a.is_number() && !b.is_number() && compare_bytes(a, b) == 0);
  }
  friend std::strong_ordering operator<=>(const Key& a, const Key& b) {
    if (a.is_number() && b.is_number()) return a.bits_ <=> b.bits_;
    if (a.is_number() || b.is_number()) return b.is_number() <=> a.is_number();
    return compare_bytes(a, b);
  }

  friend std::size_t hash_value(const Key& key) { return key.code(); }

  [[gnu::always_inline]] void pup(auto& p) {
    std::uint64_t bits = is_number() ? bits_ : 1;
    p | bits;
    if (bits % 2 != 0) [[unlikely]] {
      p.aside([&](auto& copy) { carry_bytes(copy); });
    } else if (p.unpacking()) {
      *this = Key(bits >> 1);
    }
  }

 private:
  /// Stands in front of a packed key's bytes.
  struct Stored {
    std::uint64_t size;
    std::uint64_t code;
  };

  static Stored* stored(std::uint64_t bits) {
    return reinterpret_cast<Stored*>(bits - 1);  // NOLINT(performance-no-int-to-ptr)
  }

  /// Makes an empty key a packed one. The caller fills in the bytes, and then calls `seal`.
  [[gnu::always_inline]] std::byte* allocate(std::size_t size) {
    auto* front = ::new (allocate_small(sizeof(Stored) + size)) Stored{size, 0};
    bits_ = reinterpret_cast<std::uintptr_t>(front) + 1;
    return reinterpret_cast<std::byte*>(front + 1);
  }

  [[gnu::always_inline]] void seal(std::size_t size) {
    const auto* bytes = reinterpret_cast<const std::byte*>(stored(bits_) + 1);
    std::uint64_t hash = 0x2d358dccaa6c78a5 + size;
    for (std::size_t at = 0; at < size; at += sizeof hash) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes + at, size - at < sizeof word ? size - at : sizeof word);
      hash = mix(hash ^ word, 0x9e3779b97f4a7c15);
    }
    stored(bits_)->code = kPacked | hash >> 2;  // Never all ones, which a CodeTable reserves.
  }

  void carry_bytes(Sizer& sizer) const;
  void carry_bytes(Packer& packer) const;
  void carry_bytes(Unpacker& unpacker);
  std::uint64_t release() { return std::exchange(bits_, 0); }
  static std::uint64_t copy_bytes(std::uint64_t bits);
  static std::strong_ordering compare_bytes(const Key& a, const Key& b);

  std::uint64_t bits_ = 0;
};

/// The extents of a dense array. Each distinct shape is stored once a process, for good.
class Shape {
 public:
  /// No shape: that of a sparse array.
  Shape() = default;
  explicit Shape(std::span<const int> extents);

  explicit operator bool() const { return stored_ != nullptr; }
  const std::vector<int>& extents() const { return stored_->extents; }
  std::uint64_t count() const { return stored_->count; }

  friend bool operator==(const Shape&, const Shape&) = default;

  void pup(auto& p) {
    std::vector<int> list;
    if (!p.unpacking() && *this) list = extents();
    p | list;
    if (p.unpacking()) *this = list.empty() ? Shape() : Shape(list);
  }

 private:
  struct Stored {
    std::vector<int> extents;
    std::uint64_t count;
  };

  const Stored* stored_ = nullptr;
};

}  // namespace amulet::detail
