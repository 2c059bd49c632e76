// The path of one message, from its record to its method. The scheduler's loops inline it.
#pragma once

#include "amulet/runtime/scheduler/scheduler.hpp"

namespace amulet::detail {

[[gnu::always_inline]] inline void Scheduler::finish_message(const Handler& handler,
                                                             std::size_t body_bytes) {
  // A coroutine that an inbox wakes waits for the batch's end, and may find all its halos at once.
  // But it takes a large value at once, while that is in the cache and its memory can be used
  // again.
  constexpr std::size_t kLargeStore = 256;
  if (has_sequel_ && (handler.kind != HandlerKind::store || body_bytes >= kLargeStore))
    run_sequel();
}

/// Runs the record's method if that is for an object here, on the body at `offset`.
[[gnu::always_inline]] inline bool Scheduler::run_on_resident(const record::Unread& record,
                                                              Bytes key, std::size_t offset,
                                                              int priority) {
  const HandlerId id = record::handler_in(record.word);
  const Handler& method = *handlers_[id];
  if (method.invoke == nullptr) return false;
  Actor* actor =
      residents.of(record::index_in(record.word)).find(record::target_at(record.in), key);
  if (actor == nullptr) return false;
  outbox_.count_received();
  priority_ = priority;
  try {
    direct_body_.bytes = {record.in + offset, record::size_of(record.word) - offset};
    invoke(*actor, method, id, direct_body_);
    finish_message(method, direct_body_.bytes.size());
  } catch (...) {
    unwound();
  }
  return true;
}

/// An arrival, from another PE or from this one's own queue, runs where it lies unless it has a
/// priority. A level holds what has waited its turn. Whatever is not for a resident, or is at all
/// out of the ordinary, is read into a Message first.
template <Scheduler::Source From>
[[gnu::always_inline]] inline void Scheduler::accept(const record::Unread& record) {
  constexpr std::size_t kLongHeader = record::kHeaderBytes + sizeof(record::Extension);
  if (record::handler_in(record.word) < direct_handlers_ && record.parts().empty()) [[likely]] {
    if (record.is(0, record::kHeaderBytes)) [[likely]] {
      if (run_on_resident(record, {}, record::kHeaderBytes, 0)) return;
    } else if (record.is(record::kLong, kLongHeader)) {
      const std::size_t size = record::size_of(record.word);
      const record::Extension extension = record.extension();
      const std::size_t offset = kLongHeader + record::padded(extension.head_size);
      if (From == Source::arrival && extension.priority != 0) {
        if (size <= kInlineBytes) {
          return queue_.queue_for(extension.priority).push(record.in, record.word, record.from);
        }
      } else if (offset <= size) {
        const Bytes key(record.in + kLongHeader, extension.head_size);
        if (run_on_resident(record, key, offset, extension.priority)) return;
      }
    }
  }
  accept_unusual(record.in, record.available, record.from, record.packet_parts, From);
}

template <Scheduler::Source From>
[[gnu::always_inline]] inline void Scheduler::accept(const Message& message) {
  accept_kept(message, From);
}

/// Starts to fetch the objects that the next records are for, if those are likely out of cache.
/// Nothing in this loop waits for an earlier turn's object, so the misses overlap.
[[gnu::always_inline]] inline void Scheduler::prefetch(Bytes records) {
  constexpr int kMost = 128;
  const Residents& likely = residents.last();
  if (!likely.outgrows_cache()) [[likely]] {
    return;
  }
  record::walk(records, kMost, [&](const std::byte* start, std::uint64_t word) {
    __builtin_prefetch(start + kPrefetchBytes);
    if (record::index_in(word) != likely.alias) return;
    // The user's members start a line after the runtime's.
    const auto* object = reinterpret_cast<std::byte*>(likely.find(record::target_at(start), {}));
    if (object != nullptr) prefetch_for_writing(object + kCacheLine);
  });
}

}  // namespace amulet::detail
