// Starts, suspends, wakes and ends activities.
#include "amulet/runtime/tasks/activity.hpp"

#include <algorithm>
#include <utility>

#include "amulet/pup/error.hpp"
#include "amulet/pup/stack.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {
namespace {

constinit MovePoints none_passed{.need_look = true};

[[noreturn, gnu::noinline]] void reject_foreign_coroutine() {
  throw Error("only an amulet::Task can wait for the runtime");
}

}  // namespace

void resume_next(std::coroutine_handle<> frame) noexcept {
  this_pe().scheduler.activities.next_frame = frame;
}

void Gate::open() {
  is_open = true;
  for (Activity* activity : std::exchange(waiting, {})) current_pe->outbox.throttle(*activity);
}

bool Activity::has_passed_move_point() const { return move_points != &none_passed; }

Activity::Activity() : move_points(&none_passed) {
  Scheduler& scheduler = this_pe().scheduler;
  context_ = scheduler.context();
  scope_ = ScopeHold::on_present();
  priority_ = scheduler.priority();
  if (context_.actor != nullptr) ++context_.actor->pins;
  scheduler.activities.add(*this);
}

Activity::~Activity() {
  Scheduler& scheduler = current_pe->scheduler;
  scheduler.activities.remove(*this);
  if (has_passed_move_point()) --move_points->passers;
  if (context_.actor != nullptr && --context_.actor->pins == 0) {
    scheduler.actors->unpinned(*context_.actor);
  }
}

void Activity::start(std::coroutine_handle<> frame) {
  ActivityList& all = current_pe->scheduler.activities;
  if (all.running != nullptr) return start_nested(frame);
  all.running = this;
  all.drive(frame);
  all.running = nullptr;
}

[[gnu::noinline]] void Activity::start_nested(std::coroutine_handle<> frame) {
  constexpr int kAlwaysNested = 16;
  constexpr std::size_t kMostStackUsed = std::size_t{4} << 20;
  Scheduler& scheduler = current_pe->scheduler;
  ActivityList& all = scheduler.activities;
  if (all.nested_starts >= kAlwaysNested) {
    const StackBounds stack = this_threads_stack();
    const std::size_t size = stack.top - stack.bottom;
    if (stack.has_less_than(size - std::min(size / 2, kMostStackUsed))) {
      resume_point_ = frame;
      return scheduler.make_ready(*this);
    }
  }
  Activity* outer = std::exchange(all.running, this);
  ++all.nested_starts;
  all.drive(frame);
  --all.nested_starts;
  all.running = outer;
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
  Scheduler& scheduler = current_pe->scheduler;
  // With many objects a frame has left the nearest cache, and these misses can overlap.
  if (scheduler.activities.any_ready()) {
    const auto* frame = static_cast<const std::byte*>(resume_point_.address());
#pragma GCC unroll 8
    for (std::size_t at = 0; at < kPrefetchBytes; at += kCacheLine) __builtin_prefetch(frame + at);
  }
  scheduler.make_ready(*this);
}

void ActivityList::add(Activity& activity) {
  activity.next_ = std::exchange(newest_, &activity);
  if (activity.next_ != nullptr) activity.next_->previous_ = &activity;
}

void ActivityList::remove(const Activity& activity) {
  (activity.previous_ != nullptr ? activity.previous_->next_ : newest_) = activity.next_;
  if (activity.next_ != nullptr) activity.next_->previous_ = activity.previous_;
}

std::vector<const Activity*> ActivityList::oldest_first() const {
  std::vector<const Activity*> all;
  for (const Activity* each = newest_; each != nullptr; each = each->next_) all.push_back(each);
  std::ranges::reverse(all);
  return all;
}

void ActivityList::cancel_those_of(const Actor& actor) {
  for (Activity* next = newest_; next != nullptr;) {
    Activity& activity = *std::exchange(next, next->next_);
    if (activity.context_.actor != &actor) continue;
    remove(activity);
    activity.previous_ = nullptr;
    activity.context_.actor = nullptr;
    activity.move_points = &none_passed;
    activity.resume_point_ = std::noop_coroutine();
    cancelled_.push_back(&activity);
    activity.drop_frames();
    activity.scope_ = {};
  }
}

void ActivityList::abandon() {
  for (Activity* activity : std::exchange(cancelled_, {})) add(*activity);
  while (newest_ != nullptr) {
    delete newest_;
    first_ready_ = nullptr;
    last_ready_ = &first_ready_;
  }
}

Activity& suspend(std::coroutine_handle<> frame, const Waitable& reason) {
  Activity* activity = this_pe().scheduler.running();
  if (activity == nullptr) reject_foreign_coroutine();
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
