// Hands sleeping, yielding and throttled activities to the scheduler.
#include "amulet/runtime/tasks/waiting.hpp"

#include <utility>

#include "amulet/runtime/control/quiescence.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet {
namespace detail {

Sleep::Sleep(Duration length) : deadline_(now() + length) {}

void Sleep::watch(Activity& waiter) {
  waiter_ = &waiter;
  current_pe->scheduler.set(*this, deadline_);
}

void Sleep::unwatch() {
  if (std::exchange(waiter_, nullptr) != nullptr) current_pe->scheduler.cancel(*this);
}

void Sleep::ring() {
  rung_ = true;
  std::exchange(waiter_, nullptr)->wake();
}

void Yield::await_suspend(std::coroutine_handle<> frame) const {
  this_pe().scheduler.requeue(suspend(frame, *this));
}

bool Throttle::await_ready() const { return !this_pe().outbox.pressed(); }

void Throttle::await_suspend(std::coroutine_handle<> frame) const {
  Activity& activity = suspend(frame, *this);
  const std::shared_ptr<Gate> gate = std::move(activity.gate);
  if (gate && !gate->is_open) return gate->waiting.push_back(&activity);
  current_pe->outbox.throttle(activity);
}

}  // namespace detail

Future<void> quiescence() { return detail::await_quiet(detail::Quiet::program, "quiescence"); }

Duration now() { return detail::threads_pe().transport.now(); }

}  // namespace amulet
