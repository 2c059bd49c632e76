// The path of one message, from its record to its method. The scheduler's loops inline it.
#pragma once

#include "amulet/runtime/control/scopes.hpp"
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
template <bool InAScope>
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
    if constexpr (InAScope) {
      outbox_.enter_scope(scopes_.redeem(record::ticket_before(record.in + offset)));
    }
    invoke(*actor, method, id, direct_body_);
    if constexpr (InAScope) outbox_.return_to_scope(nullptr);
    finish_message(method, direct_body_.bytes.size());
  } catch (...) {
    unwound();
    outbox_.return_to_scope(nullptr);
  }
  return true;
}

/// For a record with these of kLong and kScoped. Returns whether it has been run or queued.
template <std::uint64_t Flags>
[[gnu::always_inline]] inline bool Scheduler::accept_as(const record::Unread& record,
                                                        Source source) {
  constexpr bool kInAScope = (Flags & record::kScoped) != 0;
  constexpr std::size_t kFront = record::body_offset_as<Flags>({});
  if constexpr ((Flags & record::kLong) == 0) {
    return run_on_resident<kInAScope>(record, {}, kFront, 0);
  } else {
    const std::size_t size = record::size_of(record.word);
    const record::Extension extension = record.extension();
    const std::size_t offset = kFront + record::padded(extension.head_size);
    if (source == Source::arrival && extension.priority != 0) {
      if (size > kInlineBytes) return false;
      queue_.queue_for(extension.priority).push(record.in, record.word, record.from);
      return true;
    }
    const Bytes key(record.in + record::kHeaderBytes + sizeof extension, extension.head_size);
    return offset <= size && run_on_resident<kInAScope>(record, key, offset, extension.priority);
  }
}

/// An arrival, from another PE or from this one's own queue, runs where it lies unless it has a
/// priority. A level holds what has waited its turn. Whatever is not for a resident, or is at all
/// out of the ordinary, is read into a Message first.
template <Scheduler::Source From>
[[gnu::always_inline]] inline void Scheduler::accept(const record::Unread& record) {
  using record::kLong, record::kScoped, record::body_offset_as;
  if (record::handler_in(record.word) < direct_handlers_ && record.parts().empty()) [[likely]] {
    if (record.is(0, record::kHeaderBytes)) [[likely]] {
      if (accept_as<0>(record, From)) return;
    } else if (record.is(kLong, body_offset_as<kLong>({}))) {
      if (accept_as<kLong>(record, From)) return;
    } else if (record.is(kScoped, body_offset_as<kScoped>({}))) {
      if (accept_as<kScoped>(record, From)) return;
    } else if (record.is(kLong | kScoped, body_offset_as < kLong | kScoped > ({}))) {
      if (accept_as < kLong | kScoped > (record, From)) return;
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
