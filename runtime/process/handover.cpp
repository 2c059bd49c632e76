// Carries an ExternalPromise's result to the PE that has its future.
#include "amulet/runtime/process/outside.hpp"

namespace amulet::detail {

void ReturnAddress::post(std::unique_ptr<Arrival> arrival) const {
  inlet->post(token, std::move(arrival));
}

void Handover::attach(FutureBase& state) {
  auto& outside = this_pe().service<Outside>();
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_attached_, true)) throw Error("an ExternalPromise has only one future");
  if (early_) return std::exchange(early_, nullptr)->deliver(state);
  address_ = outside.expect(state);
}

/// The awaiter may destroy this object as soon as it has the result.
bool Handover::try_set(std::unique_ptr<Arrival> result) {
  std::unique_lock lock(mutex_);
  if (std::exchange(is_set_, true)) return false;
  if (!is_attached_) {
    early_ = std::move(result);
    return true;
  }
  const ReturnAddress address = std::move(address_);
  lock.unlock();
  address.post(std::move(result));
  return true;
}

void Handover::set(std::unique_ptr<Arrival> result) {
  if (!try_set(std::move(result))) throw Error("an ExternalPromise was given a second result");
}

void Handover::abandon() noexcept {
  /// Nobody is harmed if the future has been dropped too.
  struct Broken final : Arrival {
    void deliver(FutureBase& state) override {
      if (!state.is_shared()) return;
      state.fail(std::make_exception_ptr(Error("an ExternalPromise was dropped without a result")));
    }
  };
  {
    const std::lock_guard lock(mutex_);
    if (is_set_ || !is_attached_) return;
  }
  try_set(std::make_unique<Broken>());
}

}  // namespace amulet::detail
