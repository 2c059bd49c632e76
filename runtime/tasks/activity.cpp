// Starts, suspends, wakes and ends activities.
#include "amulet/runtime/tasks/activity.hpp"

#include <utility>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

Activity::Activity() {
  Scheduler& scheduler = this_pe().scheduler;
  context_ = scheduler.context_;
  priority_ = scheduler.priority_;
  if (context_.actor != nullptr) ++context_.actor->pins;
  next_ = std::exchange(scheduler.activities_, this);
  if (next_ != nullptr) next_->previous_ = this;
}

Activity::~Activity() {
  Scheduler& scheduler = current_pe->scheduler;
  (previous_ != nullptr ? previous_->next_ : scheduler.activities_) = next_;
  if (next_ != nullptr) next_->previous_ = previous_;
  if (context_.actor != nullptr && --context_.actor->pins == 0) {
    scheduler.actors_->unpinned(*context_.actor);
  }
}

void Activity::start(std::coroutine_handle<> frame) {
  Scheduler& scheduler = current_pe->scheduler;
  Activity* outer = std::exchange(scheduler.running_, this);
  drive(frame);
  scheduler.running_ = outer;
}

void Activity::end() noexcept {
  try {
    deliver_result();
  } catch (...) {
    current_pe->scheduler.fail(std::current_exception());
  }
  delete this;
}

void Activity::wake() {
  if (std::exchange(waiting_on_, nullptr) == nullptr) return;
  // With many objects a frame has left the nearest cache, and these misses can overlap.
  const auto* frame = static_cast<const std::byte*>(resume_point_.address());
#pragma GCC unroll 8
  for (std::size_t at = 0; at < kPrefetchBytes; at += kCacheLine) __builtin_prefetch(frame + at);
  Scheduler& scheduler = current_pe->scheduler;
  next_ready_ = nullptr;
  *std::exchange(scheduler.last_ready_, &next_ready_) = this;
  scheduler.has_sequel_ = true;
}

Activity& suspend(std::coroutine_handle<> frame, const Waitable& reason) {
  Activity* activity = this_pe().scheduler.running_;
  if (activity == nullptr) throw Error("only an amulet::Task can wait for the runtime");
  activity->resume_point_ = frame;
  activity->waiting_on_ = &reason;
  return *activity;
}

std::string explain(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& exception) {
    return exception.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

}  // namespace amulet::detail
