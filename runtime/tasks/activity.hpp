// A chain of coroutine frames that the scheduler runs as one, and what it may wait for.
#pragma once

#include <coroutine>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "amulet/runtime/control/scope_hold.hpp"
#include "amulet/runtime/machine/small_pool.hpp"
#include "amulet/runtime/messages/actor.hpp"

namespace amulet::detail {

struct Reply;

/// Has the running activity go on with `frame`, once the present one has suspended.
void resume_next(std::coroutine_handle<> frame) noexcept;

/// The result for an `await_suspend` that goes on with `frame`. g++ makes that a jump only when it
/// optimizes fully, and otherwise a long loop of awaits would use up the stack.
inline std::coroutine_handle<> go_on_with(std::coroutine_handle<> frame) {
#ifdef __clang__
  return frame;
#else
  resume_next(frame);
  return std::noop_coroutine();
#endif
}

class Waitable {
 public:
  /// Ends the sentence "waits for ...".
  virtual std::string describe() const = 0;
  /// Whether it looks like the cause of a deadlock, and not a victim.
  virtual bool is_suspect() const { return false; }

 protected:
  ~Waitable() = default;
};

/// Holds back the producers that pass it, until it is opened.
struct Gate {
  void open();

  std::vector<class Activity*> waiting;
  bool is_open = false;
};

/// What an object's move points look at.
struct MovePoints {
  bool need_look = false;     ///< The object may be due to move.
  std::uint32_t passers = 0;  ///< Its live activities that have passed one.
};

/// Owns its outermost frame. It pins the object that was running when it was made, and holds the
/// scope that it was made in.
class Activity : public Pooled {
 public:
  Activity();
  virtual ~Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

  /// Runs `frame` until it first suspends. The activity deletes itself when the frame ends. Where
  /// tasks that start tasks have used much of the stack, it runs once they have suspended.
  void start(std::coroutine_handle<> frame);
  /// Called as the outermost frame ends.
  void end() noexcept;
  /// Resumes it soon after the method that is running now has returned or suspended.
  void wake();

  const Context& context() const { return context_; }
  int priority() const { return priority_; }
  const ScopeHold& scope() const { return scope_; }
  const Waitable* waiting_on() const { return waiting_on_; }

  /// Whether it runs a method that the runtime called.
  virtual bool is_method() const { return false; }
  /// For a method that is to go on elsewhere: sets where its result is now expected, if anywhere.
  virtual void hand_over_result(Reply& /*address*/) {}

  bool has_passed_move_point() const;

  /// Its object's, once it has passed one. Until then, some that always need a look.
  MovePoints* move_points;
  /// If set, it has run far ahead in a stream of rounds, and its next `throttle` waits for that.
  std::shared_ptr<Gate> gate;

 private:
  friend class ActivityList;
  friend Activity& suspend(std::coroutine_handle<> frame, const Waitable& reason);

  /// Hands the result on. An exception ends the job.
  virtual void deliver_result() = 0;
  virtual void drop_frames() noexcept = 0;
  void start_nested(std::coroutine_handle<> frame);

  Context context_;
  ScopeHold scope_;
  std::coroutine_handle<> resume_point_;
  const Waitable* waiting_on_ = nullptr;
  Activity* next_ready_ = nullptr;
  Activity* previous_ = nullptr;
  Activity* next_ = nullptr;
  int priority_ = 0;
};

/// A PE's live activities, and the queue of those that have been woken.
class ActivityList {
 public:
  void add(Activity& activity);
  void remove(const Activity& activity);
  std::vector<const Activity*> oldest_first() const;
  /// Destroys the frames of an object whose constructor has thrown, or that has otherwise gone.
  void cancel_those_of(const Actor& actor);
  /// Destroys them all.
  void abandon();

  /// Runs `activity` until it next suspends, or ends.
  void resume(const Activity& activity) { drive(activity.resume_point_); }
  /// Resumes `frame`, and whichever frames it goes on with.
  void drive(std::coroutine_handle<> frame) {
    frame.resume();
    while (next_frame) std::exchange(next_frame, nullptr).resume();
  }

  bool any_ready() const { return first_ready_ != nullptr; }

  void push_ready(Activity& activity) {
    activity.next_ready_ = nullptr;
    *std::exchange(last_ready_, &activity.next_ready_) = &activity;
  }

  /// Null if there is none.
  Activity* pop_ready() {
    Activity* activity = first_ready_;
    if (activity == nullptr) return nullptr;
    first_ready_ = activity->next_ready_;
    if (first_ready_ == nullptr) last_ready_ = &first_ready_;
    return activity;
  }

  Activity* running = nullptr;
  std::coroutine_handle<> next_frame;  ///< From `resume_next`.
  int nested_starts = 0;               ///< Of activities by activities, on the stack now.

 private:
  /// They have no frames, and are kept because a queue may still hold their addresses.
  std::vector<Activity*> cancelled_;
  Activity* newest_ = nullptr;
  Activity* first_ready_ = nullptr;
  Activity** last_ready_ = &first_ready_;
};

/// Notes where the running activity stops and why, and returns it for its waker to keep.
Activity& suspend(std::coroutine_handle<> frame, const Waitable& reason);

/// The text of an exception of any type.
std::string explain(const std::exception_ptr& error);

}  // namespace amulet::detail
