// A PE's table of the futures that wait for a message.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "amulet/runtime/machine/invariant.hpp"
#include "amulet/runtime/tasks/future.hpp"

namespace amulet::detail {

/// A token is a slot and that slot's generation, so a late reply finds nothing.
class Replies {
 public:
  explicit Replies(int pe) : origin(pe) {}
  Replies(const Replies&) = delete;
  Replies& operator=(const Replies&) = delete;

  /// Tells this job's futures from those of the process's earlier jobs, and from those that a
  /// checkpoint mentions. Call it before any is made.
  void begin_run(std::uint32_t number, bool is_restart) {
    origin = std::int64_t{number} << 32 | (origin & UINT32_MAX);
    restarting = is_restart;
  }
  std::uint32_t run() const { return origin >> 32; }

  bool is_full() const { return first_free_ == kNone; }

  void add_slot() {
    first_free_ = slots_.size();
    slots_.push_back({nullptr, first_free_, kNone, 0});
    ++num_slots_;
  }

  /// The table must not be full.
  [[gnu::always_inline]] std::uint64_t add(FutureBase& state) {
    Slot& slot = slots_[first_free_];
    first_free_ = slot.next_free;
    state.retain();
    slot.state = &state;
    if (__builtin_add_overflow(slot.token, kGeneration, &slot.token)) [[unlikely]] {
      slot.token += kGeneration;
    }
    return slot.token;
  }

  [[gnu::always_inline]] FutureBase* find(std::uint64_t token) const {
    const std::size_t index = token % kGeneration;
    return index < num_slots_ && slots_[index].token == token ? slots_[index].state : nullptr;
  }

  [[gnu::always_inline]] void remove(std::uint64_t token) {
    Slot& slot = slots_[token % kGeneration];
    invariant(slot.token == token && slot.state != nullptr, "a reply is forgotten once");
    slot.next_free = std::exchange(first_free_, token % kGeneration);
    std::exchange(slot.state, nullptr)->release();
  }

  /// Calls `complete` with the state behind a token, and lets go of that if it is then ready.
  [[gnu::always_inline]] void answer(std::uint64_t token, const auto& complete) {
    FutureBase* state = find(token);
    if (state == nullptr) return answer_late(token);
    complete(*state);
    if (state->ready()) remove(token);
  }

  /// A Promise's callback may never be called. Its state is let go some time after nothing else
  /// holds it, and a call then does nothing.
  void note_promise(std::uint64_t token);

  ~Replies() { close(); }
  void close() {
    first_free_ = kNone;
    num_slots_ = 0;
    for (const Slot& slot : std::exchange(slots_, {})) {
      if (slot.state != nullptr) slot.state->release();
    }
  }

  std::int64_t origin;  ///< The `pe` of this PE's replies.
  bool restarting = false;

 private:
  static constexpr std::uint64_t kGeneration = std::uint64_t{1} << 32;

  static constexpr std::size_t kNone = SIZE_MAX;

  struct alignas(32) Slot {
    FutureBase* state;  ///< It holds a reference.
    std::uint64_t token;
    std::size_t next_free;
    std::uint64_t last_abandoned;  ///< A token, or 0.
  };

  void answer_late(std::uint64_t token) const;

  std::vector<Slot> slots_;
  std::size_t num_slots_ = 0;
  std::size_t first_free_ = kNone;
  std::vector<std::uint64_t> promises_;
  std::size_t promises_kept_ = 0;  ///< By the last search for abandoned ones.
};

}  // namespace amulet::detail
