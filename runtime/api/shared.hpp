// Shared<T>, read-only data of which each process keeps one copy.
#pragma once

#include <cstdint>
#include <utility>

#include "amulet/runtime/api/element.hpp"
#include "amulet/runtime/api/shared_slot.hpp"

namespace amulet {
namespace detail {

inline constexpr HandleKind kSharedHandle{"Shared", "share()"};

template <class T>
class SharedCopy : public NodeBranch<SharedCopy<T>>, public Replicated {
 public:
  SharedCopy() : SharedCopy(Access::make<T>()) {}
  explicit SharedCopy(T value)
      : value_(std::move(value)), slot_(state_of(*this).identity().id, &value_) {}

  void pup(auto& p) { p | value_; }

 private:
  T value_;
  PublishedSlot slot_;
};

}  // namespace detail

/// A handle that pups as a few bytes. Any thread may read through it, until `destroy`.
template <class T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(const detail::Identity& copies) : handle_(copies.id) {}

  const T& operator*() const { return *get(); }
  const T* operator->() const { return get(); }
  const T* get() const {
    const detail::SharedSlot* slot = handle_.at_hand();
    if (slot == nullptr) [[unlikely]] {
      slot = &handle_.find(detail::kSharedHandle);
    }
    return static_cast<const T*>(slot->value);
  }

  /// Frees every copy. Without this, they last as long as the job.
  Future<void> destroy() const { return detail::destroy_collection(handle_.id()); }

  explicit operator bool() const { return handle_.id() != 0; }
  friend bool operator==(const Shared&, const Shared&) = default;

  void pup(auto& p) { p | handle_; }

 private:
  detail::SlotHandle handle_;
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
