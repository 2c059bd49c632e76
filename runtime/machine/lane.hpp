// The place where the next record for one PE is written, whatever lies behind it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "amulet/runtime/machine/record.hpp"

namespace amulet::detail {

inline constexpr std::size_t kCacheLine = 64;
/// A ring's lines were last in its reader's cache, and fetching them late stalls the writer.
inline constexpr std::size_t kPrefetchBytes = 512;

inline void prefetch_for_writing(const std::byte* address) {
#ifdef __x86_64__
  asm("prefetchw (%0)" : : "r"(address));  // The builtin needs a compiler flag to emit this.
#else
  __builtin_prefetch(address, 1);
#endif
}

/// A stretch of a ring, a bundle or a PE's run queue. Sending is the same few stores for all three.
struct Lane {
  std::byte* cursor = nullptr;
  std::byte* limit = nullptr;  ///< One more word may be written here.
  int peer = -1;
  std::uint32_t largest = 0;  ///< The longest record that goes inline.

  bool fits(std::size_t size) const {
    return record::padded(size) <= static_cast<std::size_t>(limit - cursor);
  }

  /// Publishes the record at the cursor. Another thread may read it from now on, and finds a zero
  /// word after it.
  [[gnu::always_inline]] void commit(std::uint64_t word) {
    std::byte* start = cursor;
    std::byte* next = start + record::padded(record::size_of(word));
    cursor = next;
    record::word_at(next).store(0, std::memory_order_relaxed);
    record::word_at(start).store(word, std::memory_order_release);
    prefetch_for_writing(next + kPrefetchBytes);
  }
};

}  // namespace amulet::detail
