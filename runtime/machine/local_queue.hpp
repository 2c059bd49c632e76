// The records that a PE has sent to itself, in order.
#pragma once

#include <cstddef>
#include <deque>

#include "amulet/runtime/machine/lane.hpp"
#include "amulet/runtime/machine/record.hpp"
#include "amulet/runtime/machine/shared_bytes.hpp"

namespace amulet::detail {

class LocalQueue {
 public:
  static constexpr std::size_t kChunkBytes = std::size_t{32} * 1024;

  Lane lane;

  bool empty() const { return next_ == lane.cursor; }
  /// Memory held beyond the chunk being read.
  std::size_t backlog() const { return chunks_.empty() ? 0 : (chunks_.size() - 1) * kChunkBytes; }

  /// Moves the lane on to a new chunk.
  void grow() {
    std::byte* start = writable(chunks_.emplace_back(allocate_bytes(kChunkBytes)));
    if (lane.cursor == nullptr) {
      next_ = start;
    } else {
      record::word_at(lane.cursor).store(record::kWrap, std::memory_order_relaxed);
    }
    lane.cursor = start;
    lane.limit = start + kChunkBytes - record::kHeaderBytes;
  }

  /// Calls `accept` with the oldest record, in place. Returns false if there is none.
  template <class Accept>
  bool pop(Accept&& accept) {
    while (!empty()) {
      const std::byte* in = next_;
      const std::uint64_t word = record::word_at(in).load(std::memory_order_relaxed);
      if (word != record::kWrap) [[likely]] {
        next_ += record::padded(record::size_of(word));
        __builtin_prefetch(in + kPrefetchBytes);
        accept(record::Unread{in, word, kChunkBytes, lane.peer});
        return true;
      }
      chunks_.pop_front();
      next_ = chunks_.front().data();
    }
    return false;
  }

 private:
  const std::byte* next_ = nullptr;
  std::deque<SharedBytes> chunks_;
};

}  // namespace amulet::detail
