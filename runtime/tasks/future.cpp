// Completing a future, and what happens to its error.
#include "amulet/runtime/tasks/future.hpp"

#include <fmt/core.h>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

FutureBase::~FutureBase() {
  if (!error_ || claimed_ || current_pe == nullptr || current_pe->scheduler.halted()) return;
  current_pe->service<Shutdown>().request(
      1, fmt::format("error on PE {}: nothing awaited {}, which failed: {}", current_pe->rank,
                     FutureBase::describe(), explain(error_)));
}

void FutureBase::watch(Activity& waiter) {
  if (waiter_ != nullptr && waiter_ != &waiter) throw Error("two tasks await one Future");
  waiter_ = &waiter;
}

void FutureBase::accept(const Body& /*body*/, bool /*last_use*/) {
  throw Error("a reply came for a Future that no message completes");
}

void FutureBase::complete() {
  if (ready_) throw Error("a Promise was given a second value");
  ready_ = true;
  expected_ = 0;
  if (waiter_ != nullptr) std::exchange(waiter_, nullptr)->wake();
}

void FutureBase::fail(std::exception_ptr error) {
  complete();
  error_ = std::move(error);
}

void FutureBase::claim() {
  if (std::exchange(claimed_, true)) throw Error("a Future can be awaited only once");
  if (error_) std::rethrow_exception(error_);
}

std::string FutureBase::describe() const {
  std::string text = verb_;
  if (method_ != nullptr) text += fmt::format("<{}>", method_->name());
  if (expected_ != 0) text += fmt::format("; {} of {} members have answered", answered_, expected_);
  return text;
}

void reject_empty_future() { throw Error("this Future is empty: no operation made it"); }

}  // namespace amulet::detail
