// Shared<T>, read-only data of which each process keeps one copy.
#pragma once

#include <cstdint>
#include <utility>

#include "amulet/runtime/api/element.hpp"

namespace amulet {
namespace detail {

/// The calling PE's process's table of shared values. Null withdraws one.
void publish_shared(std::uint64_t id, const void* value);
/// Throws if there is none.
const void* find_shared(std::uint64_t id);

template <class T>
class SharedCopy : public NodeBranch<SharedCopy<T>>, public Replicated {
 public:
  SharedCopy() : SharedCopy(Access::make<T>()) {}
  explicit SharedCopy(T value) : value_(std::move(value)) { publish_shared(id(), &value_); }
  ~SharedCopy() { publish_shared(id(), nullptr); }

  void pup(auto& p) { p | value_; }

 private:
  std::uint64_t id() const { return state_of(*this).identity().id; }

  T value_;
};

}  // namespace detail

/// A handle that pups as a few bytes. Any PE may read through it, until `destroy`.
template <class T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(const detail::Identity& copies) : id_(copies.id) {}

  const T& operator*() const { return *get(); }
  const T* operator->() const { return get(); }
  const T* get() const {
    // Threads may race here, if this handle is itself part of a shared value.
    const void* value = __atomic_load_n(&value_, __ATOMIC_ACQUIRE);
    if (value == nullptr) {
      value = detail::find_shared(id_);
      __atomic_store_n(&value_, value, __ATOMIC_RELEASE);
    }
    return static_cast<const T*>(value);
  }

  /// Frees every copy. Without this, they last as long as the job.
  Future<void> destroy() const { return detail::destroy_collection(id_); }

  Shared(const Shared& other) : id_(other.id_), value_(other.cached()) {}
  Shared& operator=(const Shared& other) {  // NOLINT(*-self-assignment): it is harmless.
    id_ = other.id_;
    value_ = other.cached();
    return *this;
  }

  explicit operator bool() const { return id_ != 0; }
  friend bool operator==(const Shared& a, const Shared& b) { return a.id_ == b.id_; }

  void pup(auto& p) {
    p | id_;
    if (p.unpacking()) value_ = nullptr;
  }

 private:
  const void* cached() const { return __atomic_load_n(&value_, __ATOMIC_ACQUIRE); }

  std::uint64_t id_ = 0;
  mutable const void* value_ = nullptr;
};

/// Ready when every process has its copy.
template <class T>
Task<Shared<T>> share(T value) {
  const auto copies = NodeGroup<detail::SharedCopy<T>>::create(std::move(value));
  co_await copies.ready();
  co_return Shared<T>(detail::ProxyAccess::identity_of(copies));
}

}  // namespace amulet
