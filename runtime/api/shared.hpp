// Shared<T>, read-only data of which each process keeps one copy.
#pragma once

#include <cstdint>
#include <utility>

#include <atomic>
#include "amulet/runtime/api/element.hpp"

namespace amulet {
namespace detail {

/// Where handles find one copy. Slots are used again but never freed, so that a handle can always
/// look whether its slot still has its id.
struct SharedSlot {
  std::atomic<std::uint64_t> id = 0;
  const void* value = nullptr;
};

/// Enters the copy of the calling PE's process, until `withdraw_shared`.
SharedSlot& publish_shared(std::uint64_t id, const void* value);
void withdraw_shared(SharedSlot& slot);
/// Any thread may call it. Throws if there is no copy.
const SharedSlot& find_shared(std::uint64_t id);

template <class T>
class SharedCopy : public NodeBranch<SharedCopy<T>>, public Replicated {
 public:
  SharedCopy() : SharedCopy(Access::make<T>()) {}
  explicit SharedCopy(T value)
      : value_(std::move(value)), slot_(publish_shared(state_of(*this).identity().id, &value_)) {}
  ~SharedCopy() { withdraw_shared(slot_); }

  void pup(auto& p) { p | value_; }

 private:
  T value_;
  SharedSlot& slot_;
};

}  // namespace detail

/// A handle that pups as a few bytes. Any thread may read through it, until `destroy`.
template <class T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(const detail::Identity& copies) : id_(copies.id) {}

  const T& operator*() const { return *get(); }
  const T* operator->() const { return get(); }
  const T* get() const {
    // Threads may race here, if this handle is itself part of a shared value.
    const detail::SharedSlot* slot = cached();
    if (slot == nullptr || slot->id.load(std::memory_order_acquire) != id_) [[unlikely]] {
      slot = &detail::find_shared(id_);
      __atomic_store_n(&slot_, slot, __ATOMIC_RELEASE);
    }
    return static_cast<const T*>(slot->value);
  }

  /// Frees every copy. Without this, they last as long as the job.
  Future<void> destroy() const { return detail::destroy_collection(id_); }

  Shared(const Shared& other) : id_(other.id_), slot_(other.cached()) {}
  Shared& operator=(const Shared& other) {  // NOLINT(*-self-assignment): it is harmless.
    id_ = other.id_;
    slot_ = other.cached();
    return *this;
  }

  explicit operator bool() const { return id_ != 0; }
  friend bool operator==(const Shared& a, const Shared& b) { return a.id_ == b.id_; }

  void pup(auto& p) {
    p | id_;
    if (p.unpacking()) slot_ = nullptr;
  }

 private:
  const detail::SharedSlot* cached() const { return __atomic_load_n(&slot_, __ATOMIC_ACQUIRE); }

  std::uint64_t id_ = 0;
  mutable const detail::SharedSlot* slot_ = nullptr;
};

namespace detail {

template <class T>
Task<Shared<T>> share_value(T value) {
  const auto copies = NodeGroup<SharedCopy<T>>::create(std::move(value));
  co_await copies.ready();
  co_return Shared<T>(ProxyAccess::identity_of(copies));
}

}  // namespace detail

/// Ready when every process has its copy.
template <class T>
  requires(!std::is_polymorphic_v<T>)
Task<Shared<T>> share(T value) {
  return detail::share_value<T>(std::move(value));
}

/// These two see a polymorphic value before it is copied, and throw if that would slice it.
template <class T>
  requires std::is_polymorphic_v<T>
Task<Shared<T>> share(const T& value) {
  detail::expect_unsliced<T>({&typeid(T)}, value);
  return detail::share_value<T>(value);
}
template <class T>
  requires(std::is_polymorphic_v<T> && !std::is_const_v<T>)
Task<Shared<T>> share(T&& value) {
  detail::expect_unsliced<T>({&typeid(T)}, value);
  return detail::share_value<T>(std::forward<T>(value));
}

}  // namespace amulet
