// Waiting for time to pass, for a turn, for buffers to drain, or for the whole job to fall quiet.
#pragma once

#include <chrono>
#include <coroutine>
#include <string>

#include "amulet/runtime/scheduler/alarm.hpp"
#include "amulet/runtime/tasks/activity.hpp"
#include "amulet/runtime/tasks/future.hpp"

namespace amulet {
namespace detail {

class [[nodiscard("sleep does nothing unless it is awaited")]] Sleep final : Waitable, Alarm {
 public:
  explicit Sleep(Duration length);
  Sleep(Sleep&& other) noexcept : deadline_(other.deadline_) {}
  ~Sleep() { unwatch(); }

  bool await_ready() const { return rung_; }
  void await_suspend(std::coroutine_handle<> frame) { watch(suspend(frame, *this)); }
  void await_resume() const {}

  void watch(Activity& waiter);
  void unwatch();
  std::string describe() const override { return "a timer"; }

 private:
  void ring() override;

  Duration deadline_;
  Activity* waiter_ = nullptr;
  bool rung_ = false;
};

struct [[nodiscard("yield does nothing unless it is awaited")]] Yield final : Waitable {
  bool await_ready() const { return false; }
  void await_suspend(std::coroutine_handle<> frame) const;
  void await_resume() const {}
  std::string describe() const override { return "its turn"; }
};

struct [[nodiscard("throttle does nothing unless it is awaited")]] Throttle final : Waitable {
  bool await_ready() const;
  void await_suspend(std::coroutine_handle<> frame) const;
  void await_resume() const {}
  std::string describe() const override { return "its messages to drain"; }
};

}  // namespace detail

/// Suspends until `length` after this call. Under +simulate, time is modelled.
template <class Rep, class Period>
detail::Sleep sleep(std::chrono::duration<Rep, Period> length) {
  // Anything longer could overflow on its way to a deadline.
  constexpr Duration kLongest = Duration::max() / 4;
  const std::chrono::duration<double> seconds = length;
  if (seconds >= kLongest) return detail::Sleep(kLongest);
  if (seconds.count() <= 0) return detail::Sleep(Duration::zero());
  return detail::Sleep(std::chrono::ceil<Duration>(length));
}

/// Lets the messages that wait on this PE run first, but for less urgent ones.
inline detail::Yield yield() { return {}; }

/// Suspends while this PE's messages pile up. When they do not, it costs about a nanosecond.
inline detail::Throttle throttle() { return {}; }

/// Ready when no message is in flight and nothing can run, on any PE. Sleepers do not delay it.
[[nodiscard("quiescence does nothing unless it is awaited")]] Future<void> quiescence();

/// Time since the job started: steady, or modelled under +simulate.
Duration now();

}  // namespace amulet
