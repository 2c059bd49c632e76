// Counts of outstanding work by generation, which can be added up in any order.
//
// Whoever finishes a piece of generation g reports -1 there, together with what it has started in
// generation g + 1. A single count could pass through zero when a child's report overtakes its
// parent's. These cannot: the lowest generation with a piece unreported stands above zero.
#pragma once

#include <cstdint>
#include <map>

namespace amulet::detail {

class GenerationCounts {
 public:
  [[gnu::noinline]] void add(std::uint64_t generation, std::int64_t count) {
    if (count == 0) return;
    const auto entry = entries_.try_emplace(generation).first;
    entry->second += count;
    if (entry->second == 0) entries_.erase(entry);
  }
  void add(const GenerationCounts& other) {
    for (const auto& [generation, count] : other.entries_) add(generation, count);
  }

  bool all_zero() const { return entries_.empty(); }
  std::size_t generations() const { return entries_.size(); }
  std::int64_t total() const {
    std::int64_t sum = 0;
    for (const auto& [generation, count] : entries_) sum += count;
    return sum;
  }

  [[gnu::always_inline]] void pup(auto& p) {
    bool any = !entries_.empty();
    p | any;
    if (any) p.aside([&](auto& copy) { copy | entries_; });
  }

 private:
  std::map<std::uint64_t, std::int64_t> entries_;  ///< Without zeros.
};

}  // namespace amulet::detail
