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

namespace amulet::detail {

/// A number under 2^63, or the packed bytes of an index, which it then owns.
class Key {
 public:
  Key() = default;
  explicit Key(std::uint64_t number) : bits_(number << 1) {}
  explicit Key(Bytes packed);
  Key(const Key& other) : bits_(other.is_number() ? other.bits_ : copy_bytes(other.bits_)) {}
  Key(Key&& other) noexcept : bits_(other.release()) {}
  Key& operator=(Key other) noexcept {
    std::swap(bits_, other.bits_);
    return *this;
  }
  ~Key() {
    if (!is_number()) free_bytes(bits_);
  }

  bool is_number() const { return (bits_ & 1) == 0; }
  std::uint64_t number() const { return bits_ >> 1; }
  Bytes bytes() const;

  friend bool operator==(const Key& a, const Key& b) {
    return a.bits_ == b.bits_ || (!a.is_number() && !b.is_number() && compare_bytes(a, b) == 0);
  }
  friend std::strong_ordering operator<=>(const Key& a, const Key& b) {
    if (a.is_number() && b.is_number()) return a.bits_ <=> b.bits_;
    if (a.is_number() || b.is_number()) return b.is_number() <=> a.is_number();
    return compare_bytes(a, b);
  }
  /// The same on every PE, and in every build.
  friend std::size_t hash_value(const Key& key) { return key.is_number() ? key.bits_ : key.hash(); }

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
  void carry_bytes(Sizer& sizer) const;
  void carry_bytes(Packer& packer) const;
  void carry_bytes(Unpacker& unpacker);
  std::uint64_t release() { return std::exchange(bits_, 0); }
  std::uint64_t hash() const;
  static std::uint64_t copy_bytes(std::uint64_t bits);
  static void free_bytes(std::uint64_t bits) noexcept;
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
