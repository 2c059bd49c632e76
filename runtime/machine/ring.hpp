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
      record::word_at(cursor_).store(record::kWrap, std::memory_order_release);
      lap_start_ += capacity();
      cursor_ = space_.data;
      offset = 0;
    }
    const std::size_t end = std::min<std::uint64_t>(capacity(), free_until - lap_start_);
    if (offset + need > end) return false;
    lane.cursor = cursor_;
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

  /// Calls `accept` with up to `most` records, in place, and returns how many.
  template <class Accept>
  int read(int most, Accept&& accept) {
    int count = 0;
    while (count < most) {
      const std::size_t offset = position_ & (space_.capacity - 1);
      const std::byte* in = space_.data + offset;
      const std::uint64_t word = record::word_at(in).load(std::memory_order_acquire);
      if (word == 0) break;
      if (word == record::kWrap) {
        position_ += space_.capacity - offset;
        continue;
      }
      position_ += record::padded(record::size_of(word));
      // In a long run of records the writer is likely far ahead, so this takes no line from it.
      if (++count > kLongRun) __builtin_prefetch(in + kPrefetchBytes);
      accept(record::Unread{in, word, space_.capacity - offset, space_.peer});
    }
    if (position_ != published_) publish();
    return count;
  }

 private:
  static constexpr int kLongRun = 8;

  void publish() {
    published_ = position_;
    space_.consumed->store(position_, std::memory_order_release);
  }

  RingSpace space_;
  std::uint64_t position_ = 0;
  std::uint64_t published_ = 0;
};

}  // namespace amulet::detail
