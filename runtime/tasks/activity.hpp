// A chain of coroutine frames that the scheduler runs as one, and what it may wait for.
#pragma once

#include <coroutine>
#include <cstdint>
#include <exception>
#include <string>
#include <utility>

#include "amulet/runtime/machine/small_pool.hpp"
#include "amulet/runtime/messages/handlers.hpp"

namespace amulet::detail {

/// An object, as far as the scheduler knows it.
struct Actor {
  std::uint32_t pins = 0;  ///< Its live activities.
};

/// Whose code is running.
struct Context {
  Actor* actor = nullptr;           ///< Null in main.
  const Handler* method = nullptr;  ///< Null between methods.
};

/// Where a frame that has just suspended asked to go on, if it could not jump there.
inline constinit thread_local std::coroutine_handle<> next_frame;

/// The result for an `await_suspend` that goes on with `frame`. g++ makes that a jump only when it
/// optimizes fully, and otherwise a long loop of awaits would use up the stack.
inline std::coroutine_handle<> go_on_with(std::coroutine_handle<> frame) {
#ifdef __clang__
  return frame;
#else
  next_frame = frame;
  return std::noop_coroutine();
#endif
}

/// Resumes `frame`, and whichever frames it goes on with.
inline void drive(std::coroutine_handle<> frame) {
  frame.resume();
  while (next_frame) std::exchange(next_frame, nullptr).resume();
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

/// Owns its outermost frame. It pins the object that was running when it was made.
class Activity : public Pooled {
 public:
  Activity();
  virtual ~Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

  /// Runs `frame` until it first suspends. The activity deletes itself when the frame ends.
  void start(std::coroutine_handle<> frame);
  /// Called as the outermost frame ends.
  void end() noexcept;
  /// Resumes it soon after the method that is running now has returned or suspended.
  void wake();

  const Context& context() const { return context_; }
  const Waitable* waiting_on() const { return waiting_on_; }

 private:
  friend class Scheduler;
  friend Activity& suspend(std::coroutine_handle<> frame, const Waitable& reason);

  /// Hands the result on. An exception ends the job.
  virtual void deliver_result() = 0;

  Context context_;
  std::coroutine_handle<> resume_point_;
  const Waitable* waiting_on_ = nullptr;
  Activity* next_ready_ = nullptr;
  Activity* previous_ = nullptr;
  Activity* next_ = nullptr;
  int priority_ = 0;
};

/// Notes where the running activity stops and why, and returns it for its waker to keep.
Activity& suspend(std::coroutine_handle<> frame, const Waitable& reason);

/// The text of an exception of any type.
std::string explain(const std::exception_ptr& error);

}  // namespace amulet::detail
