// The two ends of a ring of records in shared memory.
//
// A record's first word is its ready flag, so a small message costs the reader one cache miss. The
// writer zeroes the word after each record before it publishes that record.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "amulet/runtime/machine/lane.hpp"
#include "amulet/runtime/machine/record.hpp"
#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

class RingWriter {
 public:
  explicit RingWriter(const RingSpace& space) : space_(space), cursor_(space.data) {}

  std::size_t capacity() const { return space_.capacity; }

  /// Points `lane` at room for a record of `size` bytes, and for up to `stretch` bytes in all.
  /// Returns false if the reader has yet to free that much.
  bool lend(Lane& lane, std::size_t size, std::size_t stretch) {
    const std::size_t need = record::padded(size) + record::kHeaderBytes;
    const std::uint64_t free_until = space_.consumed->load(std::memory_order_acquire) + capacity();
    std::size_t offset = cursor_ - space_.data;
    if (offset + need > capacity()) {
      if (lap_start_ + capacity() + record::kHeaderBytes > free_until) return false;
      record::word_at(space_.data).store(0, std::memory_order_relaxed);
      record::word_at(cursor_).store(record::kMarker, std::memory_order_release);
      lap_start_ += capacity();
      cursor_ = space_.data;
      offset = 0;
    }
    const std::size_t end = std::min<std::uint64_t>(capacity(), free_until - lap_start_);
    if (offset + need > end) return false;
    lane.cursor = cursor_;
    lane.in_ring = true;
    lane.limit =
        space_.data + std::min(end, offset + std::max(need, stretch)) - record::kHeaderBytes;
    return true;
  }

  /// Takes back what was lent, with the records written since.
  void take_back(const Lane& lane) { cursor_ = lane.cursor; }

 private:
  RingSpace space_;
  std::byte* cursor_;
  std::uint64_t lap_start_ = 0;
};

class RingReader {
 public:
  explicit RingReader(const RingSpace& space) : space_(space) {}

  bool is_empty() const {
    return record::word_at(unread().data()).load(std::memory_order_relaxed) == 0;
  }

  /// The memory from the next record to the ring's end, for `record::walk`.
  Bytes unread() const {
    return Bytes(space_.data, space_.capacity).subspan(position_ & (space_.capacity - 1));
  }

  /// Calls `accept` with up to `most` records, in place, until it returns false. Returns how many.
  template <class Accept>
  int read(int most, Accept&& accept) {
    int count = 0;
    for (record::Unread next{}; count < most && step_over(position_, next);) {
      // In a long run of records the writer is likely far ahead, so this takes no line from it.
      if (++count > kLongRun) __builtin_prefetch(next.in + kPrefetchBytes);
      if (const std::size_t size = record::size_of(next.word); size > kCacheLine) [[unlikely]] {
        // Its later lines are in the writer's cache too, as is the next record, if there is one.
        const std::size_t ahead = std::min(count > 1 ? 2 * size : size, kLongestPrefetch);
        for (std::size_t at = kCacheLine; at <= ahead; at += kCacheLine)
          __builtin_prefetch(next.in + at);
      }
      if (!accept(next)) break;
    }
    publish();
    return count;
  }

  /// Offers `judge` each waiting record that has not been offered before. One that it takes is
  /// marked, for `read` to pass over. Returns false if `judge` called a halt.
  template <class Judge>
  bool look_ahead(Judge&& judge) {
    using record::Verdict;
    looked_until_ = std::max(looked_until_, position_);
    Verdict verdict = Verdict::leave;
    for (record::Unread next{}; verdict != Verdict::taken_last;) {
      const bool is_first = looked_until_ == position_;
      if (!step_over(looked_until_, next)) break;
      verdict = judge(next);
      if (verdict == Verdict::leave) continue;
      if (is_first) {
        position_ = looked_until_;
      } else {
        next.mark_taken();
      }
    }
    publish();
    return verdict != Verdict::taken_last;
  }

 private:
  static constexpr int kLongRun = 8;

  /// Fills in the record at `position`, and moves `position` past it. False if there is none yet.
  [[gnu::always_inline]] bool step_over(std::uint64_t& position, record::Unread& found) const {
    for (;;) {
      const std::size_t offset = position & (space_.capacity - 1);
      const std::byte* in = space_.data + offset;
      const std::uint64_t word = record::word_at(in).load(std::memory_order_acquire);
      if (word == 0) return false;
      if (word != record::kMarker) [[likely]] {
        position += record::padded(record::size_of(word));
        found = {in, word, space_.capacity - offset, space_.peer};
        return true;
      }
      position += space_.capacity - offset;
    }
  }

  /// Lets the writer reuse what has been read.
  void publish() {
    if (position_ == published_) return;
    published_ = position_;
    space_.consumed->store(position_, std::memory_order_release);
  }

  RingSpace space_;
  // These count bytes since the ring's first use.
  std::uint64_t position_ = 0;
  std::uint64_t published_ = 0;
  std::uint64_t looked_until_ = 0;
};

}  // namespace amulet::detail
