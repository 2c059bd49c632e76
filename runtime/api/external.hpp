// <amulet/external.hpp>: waiting for files, devices and other threads. See docs/external.md.
#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "amulet/amulet.hpp"
#include "amulet/runtime/process/errand.hpp"

namespace amulet {

/// Runs `function` on a helper thread while the PE goes on, and gives its result or exception.
template <std::invocable Function>
auto offload(Function function) {
  static_assert(!detail::is_task<std::invoke_result_t<Function&>>,
                "amulet: an offloaded function cannot be a coroutine, as it runs on no PE.");
  return detail::start_errand(
      detail::start_offload, "offload",
      [function = std::move(function)](std::int64_t /*none*/) mutable { return function(); });
}

/// Ready once `predicate` has returned true. The PE calls it between methods, never while the
/// runtime is inside MPI, and no more once the future has been dropped.
template <std::invocable Predicate>
[[nodiscard("until does nothing unless it is awaited")]] Future<void> until(Predicate predicate) {
  struct Polled final : detail::Condition {
    explicit Polled(Predicate&& predicate) : predicate(std::move(predicate)) {}
    bool holds() override { return static_cast<bool>(predicate()); }

    Predicate predicate;
  };
  return detail::start_until(std::make_unique<Polled>(std::move(predicate)));
}

/// A promise that any thread may hold and set, once. Dropping it unset fails its future.
template <class T = void>
class ExternalPromise {
 public:
  ExternalPromise() = default;
  ExternalPromise(ExternalPromise&&) noexcept = default;
  ExternalPromise& operator=(ExternalPromise&& other) noexcept {
    ExternalPromise replaced(std::move(other));
    handover_.swap(replaced.handover_);
    return *this;
  }
  ~ExternalPromise() {
    if (handover_) handover_->abandon();
  }

  /// Call it once, on the PE that is to wait. From then on the promise is work in flight.
  [[nodiscard]] Future<T> future() const {
    const detail::Ref state(new detail::FutureState<T>("an ExternalPromise"));
    handover().attach(*state);
    return Future<T>(state.get());
  }

  void set_value() const
    requires std::is_void_v<T>
  {
    hand_over({});
  }
  void set_value(detail::Storable<T> value) const
    requires(!std::is_void_v<T>)
  {
    hand_over(std::move(value));
  }

  /// The awaiter gets this exception, or an Error with this text.
  void set_error(std::exception_ptr error) const {
    if (!error) throw Error("set_error was given a null exception_ptr");
    auto result = std::make_unique<detail::Arrival>();
    result->error = std::move(error);
    handover().set(std::move(result));
  }
  template <std::derived_from<std::exception> Exception>
  void set_error(const Exception& error) const {
    set_error(std::make_exception_ptr(error));
  }
  void set_error(const std::string& text) const {
    std::exception_ptr error = std::make_exception_ptr(Error(text));
    set_error(std::move(error));
  }

 private:
  detail::Handover& handover() const {
    if (!handover_) throw Error("this ExternalPromise has been moved from");
    return *handover_;
  }

  void hand_over(detail::Storable<T>&& value) const {
    auto result = std::make_unique<detail::ArrivalOf<T>>();
    result->value.emplace(std::move(value));
    handover().set(std::move(result));
  }

  std::unique_ptr<detail::Handover> handover_ = std::make_unique<detail::Handover>();
};

}  // namespace amulet
