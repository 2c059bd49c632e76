// A hash table from 64-bit codes to small values, for the lookups that every message makes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace amulet::detail {

/// Open addressing, at most half full, so a hit is usually one multiplication and one cache line:
/// about a third of the instructions of boost::unordered_flat_map. A code may occur several times,
/// and may not be all ones.
template <class Value>
class CodeTable {
 public:
  CodeTable() : slots_(2) {}

  std::size_t size() const { return size_; }

  /// The first value with this code that `is_wanted`, or null. Valid until the table changes.
  template <class Predicate>
  [[gnu::always_inline]] const Value* find(std::uint64_t code, Predicate is_wanted) const {
    for (std::size_t at = home_of(code);; at = next(at)) {
      const Slot& slot = slots_[at];
      if (slot.code == code && is_wanted(slot.value)) [[likely]] {
        return &slot.value;
      }
      if (slot.code == kEmpty) return nullptr;
    }
  }

  [[gnu::always_inline]] const Value* find(std::uint64_t code) const {
    return find(code, [](const Value& /*any*/) { return true; });
  }

  void insert(std::uint64_t code, Value value) {
    reserve(++size_);
    place({code, value});
  }

  /// Removes the first value with this code that `is_wanted`, if there is one.
  template <class Predicate>
  void erase(std::uint64_t code, Predicate is_wanted) {
    std::size_t hole = home_of(code);
    for (; slots_[hole].code != code || !is_wanted(slots_[hole].value); hole = next(hole)) {
      if (slots_[hole].code == kEmpty) return;
    }
    // Each later slot of the run moves back into the hole, unless that lies before its home.
    for (std::size_t at = next(hole); slots_[at].code != kEmpty; at = next(at)) {
      if (((at - home_of(slots_[at].code)) & mask_) < ((at - hole) & mask_)) continue;
      slots_[std::exchange(hole, at)] = slots_[at];
    }
    slots_[hole] = {};
    --size_;
  }

  void erase(std::uint64_t code) {
    erase(code, [](const Value& /*any*/) { return true; });
  }

  void reserve(std::size_t count) {
    if (2 * count > mask_) grow(count);
  }

 private:
  static constexpr std::uint64_t kEmpty = ~std::uint64_t{0};

  struct Slot {
    std::uint64_t code = kEmpty;
    Value value{};
  };

  std::size_t home_of(std::uint64_t code) const { return (code * 0x9e3779b97f4a7c15) >> shift_; }
  std::size_t next(std::size_t at) const { return (at + 1) & mask_; }

  void place(const Slot& slot) {
    std::size_t at = home_of(slot.code);
    while (slots_[at].code != kEmpty) at = next(at);
    slots_[at] = slot;
  }

  [[gnu::noinline]] void grow(std::size_t count) {
    const std::size_t capacity = std::max<std::size_t>(std::bit_ceil((2 * count) + 1), 16);
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(capacity));
    mask_ = capacity - 1;
    shift_ = std::countl_zero(mask_);
    for (const Slot& slot : old) {
      if (slot.code != kEmpty) place(slot);
    }
  }

  int shift_ = 63;
  std::size_t mask_ = 1;
  std::vector<Slot> slots_;
  std::size_t size_ = 0;
};

}  // namespace amulet::detail
