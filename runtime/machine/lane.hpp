// The place where the next record for one PE is written, whatever lies behind it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <array>
#include "amulet/runtime/machine/record.hpp"

namespace amulet::detail {

inline constexpr std::size_t kCacheLine = 64;
/// A ring's lines were last in its reader's cache, and fetching them late stalls the writer.
inline constexpr std::size_t kPrefetchBytes = 512;

/// Of one record; the processor follows a longer one by itself.
inline constexpr std::size_t kLongestPrefetch = 2048;

inline void prefetch_for_writing(const std::byte* address) {
#ifdef __x86_64__
  asm("prefetchw (%0)" : : "r"(address));  // The builtin needs a compiler flag to emit this.
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Only a ring to another process takes a record this long. Between cores that share no cache,
/// storing past the cache fills it three to five times as fast as `memcpy`; else a little more
/// slowly.
inline constexpr std::size_t kLongCopy = std::size_t{16} * 1024;

/// `memcpy`, for a destination whose cache lines another core has read last.
void copy_into_ring(std::byte* out, Bytes bytes);

/// A stretch of a ring, a bundle or a PE's run queue. Sending is the same few stores for all three.
struct Lane {
  std::byte* cursor = nullptr;
  std::byte* limit = nullptr;   ///< One more word may be written here.
  std::uint64_t open_word = 0;  ///< Of the record that is being written.
  int peer = -1;
  bool in_ring = false;
  std::size_t largest = 0;  ///< The longest record that goes inline.

  /// Both ends are multiples of 16, so the record's padding fits too.
  bool fits(std::size_t size) const { return size <= static_cast<std::size_t>(limit - cursor); }

  /// Writes a part of the record at the cursor.
  [[gnu::always_inline]] void copy(std::byte* out, Bytes bytes) const {
    if (bytes.size() > kCacheLine && in_ring) return copy_into_ring(out, bytes);
    if (!bytes.empty()) std::memcpy(out, bytes.data(), bytes.size());
  }

  /// Publishes the record from `start`, the cursor, to `next`. Another thread may read it from now
  /// on, and finds a zero word after it.
  [[gnu::always_inline]] void commit(std::byte* start, std::uint64_t word, std::byte* next) {
    cursor = next;
    record::word_at(next).store(0, std::memory_order_relaxed);
    record::word_at(start).store(word, std::memory_order_release);
    prefetch_for_writing(next + kPrefetchBytes);
  }

  [[gnu::always_inline]] void commit(std::uint64_t word) {
    commit(cursor, word, cursor + record::padded(record::size_of(word)));
  }
};

/// The lanes that have been used lately, by PE.
struct RecentLanes {
  /// The lane to `pe` if that is among them, and else another.
  Lane& of(int pe) const { return *slots[static_cast<unsigned>(pe) % slots.size()]; }
  void add(Lane& lane) { slots[static_cast<unsigned>(lane.peer) % slots.size()] = &lane; }

  std::array<Lane*, 128> slots{};
};

/// A record that has its front, and waits for its body.
struct Opening {
  explicit operator bool() const { return lane != nullptr; }

  Lane* lane = nullptr;  ///< Null if the message cannot be written in place.
  std::byte* body = nullptr;
};

/// An Opening with all that its commit needs. An inline send knows these values, and reading them
/// back from the lane would wait for the stores before.
struct OpenRecord : Opening {
  [[gnu::always_inline]] OpenRecord(const Opening& opening) : Opening(opening) {
    if (lane == nullptr) return;
    start = lane->cursor;
    word = lane->open_word;
  }
  OpenRecord(const Opening& opening, std::byte* start, std::uint64_t word)
      : Opening(opening), start(start), word(word) {}

  [[gnu::always_inline]] void commit(std::size_t body_size) const {
    lane->commit(start, word, body + record::padded(body_size));
  }

  std::byte* start = nullptr;
  std::uint64_t word = 0;
};

}  // namespace amulet::detail
