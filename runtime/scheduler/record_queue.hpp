// A first-in, first-out queue of records in a PE's own memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "amulet/runtime/machine/lane.hpp"
#include "amulet/runtime/machine/small_pool.hpp"

namespace amulet::detail {

/// A chain of chunks, with a lane at its end. It starts small, as a program may have a queue for
/// each message's priority. Besides records it holds markers, each of a header's size.
class RecordQueue : public Lane {
 public:
  /// The memory that all of a PE's queues hold.
  struct Usage {
    std::uint64_t bytes = 0;     ///< But for the chunk that each is reading.
    std::uint64_t received = 0;  ///< The part of that in messages from other PEs.
  };

  RecordQueue(int pe, Usage& usage);
  RecordQueue(const RecordQueue&) = delete;
  RecordQueue& operator=(const RecordQueue&) = delete;
  ~RecordQueue();

  bool empty() const { return next_ == cursor; }
  std::size_t chunk_bytes() const { return newest_ == nullptr ? 0 : newest_->memory.size(); }

  /// Moves the lane on to a new chunk, with room for a record of `size` bytes.
  void grow(std::size_t size);
  /// Copies `message`. A large one is kept outside the chunks, where it can share its bytes.
  void push(const Message& message);
  /// Copies a record of at most `largest` bytes, with no parts, that came from PE `from`.
  void push(const std::byte* record, std::uint64_t word, int from);
  /// Lets an empty queue use its chunk from the start again.
  void rewind();

  /// The memory from the oldest record to the end of its chunk, for `record::walk`.
  Bytes unread() const {
    if (empty()) return {};
    return {next_, oldest_->memory.data() + oldest_->memory.size()};
  }

  /// Calls `accept` with the oldest message: an Unread record where it lies, or a Message that was
  /// kept outside. The queue must not be empty.
  template <class Accept>
  [[gnu::always_inline]] void pop(Accept&& accept) {
    const std::byte* in = next_;
    std::uint64_t word = record::word_at(in).load(std::memory_order_relaxed);
    int from = peer;
    while ((word & record::kMarker) != 0) [[unlikely]] {
      if (word == kKeptOutside) return accept(take_outside()->message());
      from = pass_marker();
      if (empty()) return;  // The send that made this chunk threw.
      in = next_;
      word = record::word_at(in).load(std::memory_order_relaxed);
    }
    next_ = in + record::padded(record::size_of(word));
    __builtin_prefetch(in + kPrefetchBytes);
    accept(record::Unread{in, word, record::kTrusted, from});
  }

 private:
  /// A marker whose target points to an Outside.
  static constexpr std::uint64_t kKeptOutside = record::kMarker | record::kBodyOutside;
  /// A marker whose index is the PE that the next record came from, and whose target is its size.
  static constexpr std::uint64_t kReceived = record::kMarker | record::kLong;

  /// Stands at the start of its own memory.
  struct alignas(kBodyAlignment) Chunk {
    SharedBytes memory;
    Chunk* next = nullptr;
  };

  struct Outside : Pooled, OwnedMessage {
    using OwnedMessage::OwnedMessage;
  };

  void prepare_for(std::size_t size, int from);
  void add_marker(std::uint64_t word, std::uint64_t target);
  std::unique_ptr<Outside> take_outside();
  int pass_marker();
  void free_oldest();

  const std::byte* next_ = nullptr;
  Chunk* oldest_ = nullptr;
  Chunk* newest_ = nullptr;
  Usage& usage_;
};

}  // namespace amulet::detail
