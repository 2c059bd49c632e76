// The accounts of one round: who has yet to pay it, by generation.
//
// A member pays a round by taking it or by resigning: its own generation is owed one less, and the
// next generation is owed as many as it has inserted since its last payment. Only when every
// generation stands at zero has everyone paid, however the payments were reordered.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "amulet/runtime/objects/object.hpp"

namespace amulet::detail {

class Ledger {
 public:
  [[gnu::always_inline]] void pay(const StreamPosition& cursor, bool takes) {
    if (cursor.generation == 0) {
      --first_;
    } else {
      owe(cursor.generation, -1);
    }
    if (cursor.inserts != 0) owe(cursor.generation + 1, cursor.inserts);
    takers_ += takes ? 1 : 0;
  }
  /// Books members of generation 0.
  void expect(std::uint64_t members) { first_ += static_cast<std::int64_t>(members); }
  void add(const Ledger& other) {
    first_ += other.first_;
    for (const auto& [generation, count] : other.later_) owe(generation, count);
    takers_ += other.takers_;
  }

  bool balanced() const { return first_ == 0 && later_.empty(); }
  bool empty() const { return balanced() && takers_ == 0; }
  std::uint64_t takers() const { return takers_; }
  /// How many have not paid, once every payment made has been added.
  std::uint64_t outstanding() const {
    std::int64_t total = first_;
    for (const auto& entry : later_) total += entry.second;
    return std::max<std::int64_t>(total, 0);
  }

  [[gnu::always_inline]] void pup(auto& p) {
    bool has_later = !later_.empty();
    p | first_ | takers_ | has_later;
    if (has_later) p.aside([&](auto& copy) { copy | later_; });
  }

 private:
  using Entry = std::pair<std::uint32_t, std::int64_t>;

  /// For a generation after the first.
  [[gnu::noinline]] void owe(std::uint32_t generation, std::int64_t count) {
    const auto entry = std::ranges::lower_bound(later_, generation, {}, &Entry::first);
    if (entry == later_.end() || entry->first != generation) {
      later_.insert(entry, {generation, count});
      return;
    }
    entry->second += count;
    if (entry->second == 0) later_.erase(entry);
  }

  std::int64_t first_ = 0;
  std::uint64_t takers_ = 0;
  std::vector<Entry> later_;  ///< Sorted, and without zeros.
};

}  // namespace amulet::detail
