// The chunks and markers of a queue of records.
#include "amulet/runtime/scheduler/record_queue.hpp"

#include <algorithm>

#include "amulet/runtime/machine/invariant.hpp"

namespace amulet::detail {
namespace {

constexpr std::size_t kFirstChunkBytes = 256;
constexpr std::size_t kChunkGrowth = 4;
constexpr std::size_t kLargestChunkBytes = std::size_t{32} * 1024;

}  // namespace

RecordQueue::RecordQueue(int pe, Usage& usage)
    : Lane{.peer = pe, .largest = kInlineBytes}, usage_(usage) {}

RecordQueue::~RecordQueue() {
  while (!empty()) pop([](const auto& /*dropped*/) {});
  if (oldest_ != nullptr) free_oldest();
}

void RecordQueue::grow(std::size_t size) {
  const std::size_t capacity =
      std::max(std::clamp(kChunkGrowth * chunk_bytes(), kFirstChunkBytes, kLargestChunkBytes),
               sizeof(Chunk) + record::padded(size) + record::kHeaderBytes);
  SharedBytes memory = allocate_bytes(capacity);
  void* place = writable(memory);
  auto* chunk = ::new (place) Chunk{std::move(memory)};
  auto* start = reinterpret_cast<std::byte*>(chunk + 1);
  if (newest_ == nullptr) {
    oldest_ = chunk;
    next_ = start;
  } else {
    newest_->next = chunk;
    record::word_at(cursor).store(record::kMarker, std::memory_order_relaxed);
    usage_.bytes += capacity;
  }
  newest_ = chunk;
  cursor = start;
  limit = static_cast<std::byte*>(place) + capacity - record::kHeaderBytes;
  record::word_at(cursor).store(0, std::memory_order_relaxed);
}

void RecordQueue::rewind() {
  invariant(empty(), "only an empty queue is rewound");
  if (newest_ != nullptr) next_ = cursor = reinterpret_cast<std::byte*>(newest_ + 1);
}

void RecordQueue::add_marker(std::uint64_t word, std::uint64_t target) {
  std::memcpy(cursor + sizeof word, &target, sizeof target);
  record::word_at(cursor).store(word, std::memory_order_relaxed);
  cursor += record::kHeaderBytes;
  record::word_at(cursor).store(0, std::memory_order_relaxed);
}

[[gnu::always_inline]] inline void RecordQueue::prepare_for(std::size_t size, int from) {
  if (!fits(record::kHeaderBytes + size)) grow(record::kHeaderBytes + size);
  if (from == peer) return;
  usage_.received += size;
  add_marker(kReceived | record::word_of(0, from, 0), size);
}

void RecordQueue::push(const Message& message) {
  const bool received = message.from != peer;
  const std::size_t size = record::body_offset(message) + message.body.bytes.size();
  if (size > largest || !message.body.parts.empty()) {
    auto outside = std::make_unique<Outside>(message);
    if (!fits(record::kHeaderBytes)) grow(record::kHeaderBytes);
    usage_.bytes += outside->footprint();
    usage_.received += received ? outside->footprint() : 0;
    return add_marker(kKeptOutside, reinterpret_cast<std::uintptr_t>(outside.release()));
  }
  prepare_for(size, message.from);
  commit(record::write(cursor, message));
}

void RecordQueue::push(const std::byte* record, std::uint64_t word, int from) {
  prepare_for(record::size_of(word), from);
  std::memcpy(cursor, record, record::size_of(word));
  commit(word);
}

std::unique_ptr<RecordQueue::Outside> RecordQueue::take_outside() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::unique_ptr<Outside> outside(reinterpret_cast<Outside*>(record::target_at(next_)));
  next_ += record::kHeaderBytes;
  usage_.bytes -= outside->footprint();
  usage_.received -= outside->message().from != peer ? outside->footprint() : 0;
  return outside;
}

/// Returns the PE that the next record came from.
int RecordQueue::pass_marker() {
  const std::uint64_t word = record::word_at(next_).load(std::memory_order_relaxed);
  if (word == record::kMarker) {
    free_oldest();
    next_ = reinterpret_cast<const std::byte*>(oldest_ + 1);
    usage_.bytes -= oldest_->memory.size();
    return peer;
  }
  invariant((word & record::kFlagMask) == kReceived, "a queue holds only records and its markers");
  usage_.received -= record::target_at(next_);
  next_ += record::kHeaderBytes;
  return static_cast<int>(record::index_in(word));
}

void RecordQueue::free_oldest() {
  const SharedBytes memory = std::move(oldest_->memory);
  oldest_ = oldest_->next;
}

}  // namespace amulet::detail
