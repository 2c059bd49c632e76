// The shortest path of a small message to an element of a dense array, or to a lone chare.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "amulet/runtime/machine/lane.hpp"
#include "amulet/runtime/tasks/activity.hpp"

namespace amulet::detail {

/// Most lone chares die young, so each has a slot here until a newer one wants it.
class YoungActors {
 public:
  struct Slot {
    std::uint64_t index = 0;
    Actor* actor = nullptr;
  };

  Slot& slot_of(std::uint64_t index) { return slots_[(index * 0x9e3779b97f4a7c15) >> 56]; }
  Actor* find(std::uint64_t index) {
    const Slot& slot = slot_of(index);
    return slot.index == index ? slot.actor : nullptr;
  }

 private:
  std::array<Slot, 256> slots_;
};

/// All that a PE needs to send to, or deliver to, one collection: a single cache line. A message
/// that it does not cover takes the general path, with the same result.
struct alignas(64) Shortcut {
  [[gnu::always_inline]] Actor* find(std::uint64_t index) const {
    if (index - first < count) [[likely]] {
      return residents[index - first];
    }
    return young != nullptr ? young->find(index) : nullptr;
  }

  std::uint64_t collection = 0;
  /// The high word of this times twice an index is the index's PE. 0 if it is not that simple.
  std::uint64_t scale = 0;
  /// This PE's elements from index `first` on, with null for those that are not here.
  Actor* const* residents = nullptr;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  YoungActors* young = nullptr;
};

class Shortcuts {
 public:
  /// Another collection may have the slot.
  Shortcut& slot_of(std::uint64_t collection) {
    return slots_[(collection + (collection >> 29)) % slots_.size()];
  }

  /// Null if `collection` has none.
  const Shortcut* for_sending(std::uint64_t collection) { return find(collection, last_sent_); }
  const Shortcut* for_arrival(std::uint64_t collection) { return find(collection, last_arrived_); }

 private:
  /// With the last one tried first, the processor can read it before it has `collection`.
  const Shortcut* find(std::uint64_t collection, const Shortcut*& last) {
    if (last->collection == collection) [[likely]] {
      return last;
    }
    last = &slot_of(collection);
    return last->collection == collection ? last : nullptr;
  }

  std::array<Shortcut, 32> slots_;
  const Shortcut* last_sent_ = slots_.data();
  const Shortcut* last_arrived_ = slots_.data();
};

struct Room {
  Lane* lane = nullptr;
  std::byte* cursor = nullptr;
};

/// Where a record of `size` bytes for this element is to be written, with its target filled in,
/// and counted as sent. Null unless there is a shortcut, and room.
Room open_shortcut(std::uint64_t collection, std::uint64_t index, std::size_t size) noexcept;

}  // namespace amulet::detail
