// How a handle finds its process's one copy of something, with no lock.
#pragma once

#include <atomic>
#include <cstdint>

namespace amulet::detail {

struct Process;

/// Where handles find one copy. Slots are used again but never freed, so that a handle can always
/// look whether its slot still has its id.
struct SharedSlot {
  std::atomic<std::uint64_t> id = 0;
  const void* value = nullptr;
  const Process* simulated = nullptr;  ///< Its process, if the address space holds others.
};

/// Enters the copy of the calling PE's process, for as long as it lives.
class PublishedSlot {
 public:
  PublishedSlot(std::uint64_t id, const void* value);
  PublishedSlot(const PublishedSlot&) = delete;
  PublishedSlot& operator=(const PublishedSlot&) = delete;
  ~PublishedSlot();

  const SharedSlot& slot() const { return *slot_; }

 private:
  SharedSlot* slot_;
};

/// A kind of handle, for errors.
struct HandleKind {
  const char* name;
  const char* maker;
};

/// Throws for a handle that leads to nothing.
[[noreturn]] void reject_handle(std::uint64_t id, const HandleKind& kind);
/// Whether the slot is of the simulated process that this thread works for, or it works for none.
bool is_of_present_process(const SharedSlot& slot);

/// An id, and the slot where it was last found. Threads may race on that, if the handle is itself
/// part of a shared value.
class SlotHandle {
 public:
  SlotHandle() = default;
  explicit SlotHandle(std::uint64_t id) : id_(id) {}
  SlotHandle(const SlotHandle& other) : id_(other.id_), slot_(other.remembered()) {}
  SlotHandle& operator=(const SlotHandle& other) {  // NOLINT(*-self-assignment): it is harmless.
    id_ = other.id_;
    slot_ = other.remembered();
    return *this;
  }

  std::uint64_t id() const { return id_; }

  /// Null unless the slot that it remembers still holds it.
  const SharedSlot* at_hand() const {
    const SharedSlot* slot = remembered();
    return slot != nullptr && slot->id.load(std::memory_order_acquire) == id_ ? slot : nullptr;
  }
  /// Any thread may call it. Throws if there is no copy.
  const SharedSlot& find(const HandleKind& kind) const;
  void remember(const SharedSlot& slot) const { __atomic_store_n(&slot_, &slot, __ATOMIC_RELEASE); }

  friend bool operator==(const SlotHandle& a, const SlotHandle& b) { return a.id_ == b.id_; }

  void pup(auto& p) {
    p | id_;
    if (p.unpacking()) slot_ = nullptr;
  }

 private:
  const SharedSlot* remembered() const { return __atomic_load_n(&slot_, __ATOMIC_ACQUIRE); }

  std::uint64_t id_ = 0;
  mutable const SharedSlot* slot_ = nullptr;
};

}  // namespace amulet::detail
