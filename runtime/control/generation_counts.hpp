// Counts of outstanding work by generation, which can be added up in any order.
//
// Whoever finishes a piece of generation g reports -1 there, together with what it has started in
// generation g + 1. A single count could pass through zero when a child's report overtakes its
// parent's. These cannot: the lowest generation with a piece unreported stands above zero.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace amulet::detail {

class GenerationCounts {
 public:
  [[gnu::noinline]] void add(std::uint64_t generation, std::int64_t count) {
    if (count == 0) return;
    const auto entry = std::ranges::lower_bound(entries_, generation, {}, &Entry::first);
    if (entry == entries_.end() || entry->first != generation) {
      entries_.insert(entry, {generation, count});
      return;
    }
    entry->second += count;
    if (entry->second == 0) entries_.erase(entry);
  }
  void add(const GenerationCounts& other) {
    for (const auto& [generation, count] : other.entries_) add(generation, count);
  }

  bool all_zero() const { return entries_.empty(); }
  std::int64_t total() const {
    std::int64_t sum = 0;
    for (const Entry& entry : entries_) sum += entry.second;
    return sum;
  }

  [[gnu::always_inline]] void pup(auto& p) {
    bool any = !entries_.empty();
    p | any;
    if (any) p.aside([&](auto& copy) { copy | entries_; });
  }

 private:
  using Entry = std::pair<std::uint64_t, std::int64_t>;

  std::vector<Entry> entries_;  ///< Sorted, and without zeros.
};

}  // namespace amulet::detail
