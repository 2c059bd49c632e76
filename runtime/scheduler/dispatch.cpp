// Times methods for the pacer and the observers, and reports what they throw.
#include "amulet/runtime/scheduler/dispatch.hpp"

#include <fmt/format.h>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {
namespace {

/// What a simulated PE is charged for running a method.
constexpr Duration kModelledMethod{50};

}  // namespace

void reject_unknown_method(int from) {
  throw Error(fmt::format("a message from PE {} names no known method", from));
}

void Scheduler::dispatch(const Message& message) { run_handler(message); }

void Scheduler::observe(Observer& observer, unsigned events) {
  if ((events & Observer::kStarts) != 0) start_observers_.push_back(&observer);
  if ((events & Observer::kEnds) != 0) end_observers_.push_back(&observer);
  if ((events & (Observer::kStarts | Observer::kEnds)) != 0) pacer_.time_every_run();
  if ((events & Observer::kMessages) != 0) {
    message_observers_.push_back(&observer);
    outbox_.observe(observer);
    unusual_ = true;
  }
  if ((events & Observer::kAddresses) != 0) {
    address_observers_.push_back(&observer);
    outbox_.always_be_careful();
  }
}

[[gnu::always_inline]] inline void Scheduler::mark_busy() {
  if (std::exchange(idle_, false)) pe_.port.trace({Tracepoint::Kind::busy});
}

[[gnu::always_inline]] inline void Scheduler::notify_received(const Message& message) {
  mark_busy();
  for (Observer* observer : message_observers_) observer->received(message);
}

[[gnu::always_inline]] inline Ticks Scheduler::start_timing() {
  const HandlerId method = context_.method->id;
  if (pacer_.may_be_long(method)) [[unlikely]] {
    outbox_.expect_long_method(pacer_.usual_sends(method));
  }
  if (!start_observers_.empty()) {
    mark_busy();
    for (Observer* observer : start_observers_) observer->began(context_);
  }
  return simulated_ ? pe_.transport.now().count() : read_ticks();
}

[[gnu::always_inline]] inline void Scheduler::end_timing(Ticks start, std::uint64_t sent_before) {
  if (simulated_) pe_.transport.spend(kModelledMethod);
  const Ticks time = (simulated_ ? pe_.transport.now().count() : read_ticks()) - start;
  const HandlerId method = context_.method->id;
  Ticks own_time = time;
  if (pacer_.may_be_long(method)) [[unlikely]] {
    // Time in the transport is not the method's, or early flushes would keep it looking long.
    const auto flushing = static_cast<double>(outbox_.end_long_method().count());
    own_time -= static_cast<Ticks>(flushing * ticks_per_nanosecond());
  }
  if (pacer_.learn(method, own_time, outbox_.traffic().sent - sent_before)) interrupt();
  for (Observer* observer : end_observers_) observer->ended(context_, time);
}

void Scheduler::invoke_timed(const Body& body) {
  const std::uint64_t sent_before = outbox_.traffic().sent;
  const Ticks start = start_timing();
  context_.method->invoke(*context_.actor, body);
  end_timing(start, sent_before);
}

void Scheduler::enter_timed() {
  sent_before_ = outbox_.traffic().sent;
  started_ = start_timing();
}

void Scheduler::leave_timed() {
  timing_ = false;
  end_timing(started_, sent_before_);
}

void Scheduler::unwound() noexcept {
  fail(std::current_exception());
  activities.running = nullptr;
  context_ = {};
}

std::string Scheduler::name_of(const Context& context) const {
  return context.actor == nullptr ? "main" : actors->name_of(*context.actor);
}

void Scheduler::fail(const std::exception_ptr& error) noexcept {
  std::string where;
  if (context_.actor != nullptr) {
    where = fmt::format(", {}, in {}", name_of(context_), context_.method->name());
  } else if (context_.method != nullptr) {
    where = fmt::format(", in {}", context_.method->name());
  }
  pe_.service<Shutdown>().request(
      1, fmt::format("error on PE {}{}: {}", pe_.rank, where, explain(error)));
}

}  // namespace amulet::detail
