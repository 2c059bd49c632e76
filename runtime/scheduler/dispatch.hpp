// The path of one message, from its record to its method. The scheduler's loops inline it.
#pragma once

#include "amulet/runtime/scheduler/scheduler.hpp"

namespace amulet::detail {

[[noreturn]] void reject_unknown_method(int from);

/// Cold calls get a copy of the message, so that on the hot path its fields stay in registers.
[[gnu::always_inline]] inline const Handler& Scheduler::run_handler(const Message& message) {
  if (message.handler >= handlers_.size()) reject_unknown_method(message.from);
  const Handler& handler = *handlers_[message.handler];
  if (handler.invoke != nullptr) [[likely]] {
    if (Actor* actor = residents.of(message.index).find(message.target, message.head)) [[likely]] {
      invoke(*actor, handler, Body(message.body));
      return handler;
    }
  }
  if (handler.run == nullptr) reject_unknown_method(message.from);
  handler.run(pe_, Message(message));
  return handler;
}

[[gnu::always_inline]] inline void Scheduler::run(const Message& message) {
  if (!message.control) outbox_.count_received();
  priority_ = message.priority;
  const Handler& handler = run_handler(message);
  // A coroutine that an inbox wakes waits for the batch's end, and may find all its halos at once.
  if (has_sequel_ && handler.kind != HandlerKind::store) run_sequel();
}

/// An arrival, from another PE or from this one's own queue, runs where it lies unless it has a
/// priority. A level holds what has waited its turn. It does not throw, so that the control
/// messages behind this one still run.
template <Scheduler::Source From>
[[gnu::always_inline]] inline void Scheduler::accept(const Message& message) {
  try {
    if (!message.control) {
      if (halted_) return;
      if (From == Source::arrival && (message.priority != 0 || queue_.chaos)) {
        return queue_.push(Message(message));
      }
    }
    if (!message_observers_.empty()) notify_received(Message(message));
    run(message);
  } catch (...) {
    unwound();
  }
}

template <Scheduler::Source From>
[[gnu::noinline]] void Scheduler::accept_unusual(const record::Unread& record) {
  if (record::handler_in(record.word) == record::kTaken) return;
  // Its later lines are in the sender's cache too, and these misses can overlap.
  const std::size_t size = std::min(record::size_of(record.word), kPrefetchBytes);
  for (std::size_t at = kCacheLine; at < size; at += kCacheLine) __builtin_prefetch(record.in + at);
  try {
    accept<From>(record.read());
  } catch (...) {
    unwound();
  }
}

/// For a plain record, the tests in the other `accept` all fail, so they are left out.
template <Scheduler::Source From>
[[gnu::always_inline]] inline void Scheduler::accept(const record::Unread& record) {
  if (From == Source::level || unusual_ || !record.is_plain() ||
      record::handler_in(record.word) >= handlers_.size()) [[unlikely]] {
    return accept_unusual<From>(record::Unread(record));
  }
  try {
    run(record.plain());
  } catch (...) {
    unwound();
  }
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
