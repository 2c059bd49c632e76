// Task<T>, the return type of a coroutine.
#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/machine/small_pool.hpp"
#include "amulet/runtime/tasks/activity.hpp"

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
#error "amulet: g++ before 13 miscompiles coroutines; install clang-19, or g++ 13 or later"
#endif

namespace amulet {

template <class T = void>
class Task;

namespace detail {

class TaskFrame;

struct TaskPromiseBase {
  struct Finish : std::suspend_always {
    template <class Promise>
    std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> frame) noexcept {
      TaskPromiseBase& promise = frame.promise();
      if (promise.parent != nullptr) std::exchange(promise.parent, nullptr)->child = nullptr;
      if (promise.activity == nullptr) return go_on_with(promise.caller);
      promise.activity->end();
      return std::noop_coroutine();
    }
  };

  static void* operator new(std::size_t size) { return allocate_frame(size); }
  static void operator delete(void* frame, std::size_t size) noexcept { free_frame(frame, size); }

  std::suspend_always initial_suspend() noexcept { return {}; }
  Finish final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept { error = std::current_exception(); }

  std::coroutine_handle<> frame;
  TaskFrame* owner = nullptr;
  std::coroutine_handle<> caller;
  Activity* activity = nullptr;  ///< Set in an outermost frame, which has no caller.
  // While one Task awaits another, these link the two.
  TaskPromiseBase* parent = nullptr;
  TaskPromiseBase* child = nullptr;
  std::exception_ptr error;
};

/// Owns a Task's frame, whatever its type.
class TaskFrame {
 public:
  TaskFrame() = default;
  explicit TaskFrame(TaskPromiseBase* promise) : promise_(promise) {
    if (promise_ != nullptr) promise_->owner = this;
  }
  TaskFrame(TaskFrame&& other) noexcept : TaskFrame(std::exchange(other.promise_, nullptr)) {}
  TaskFrame& operator=(TaskFrame&& other) noexcept {
    TaskPromiseBase* taken = std::exchange(other.promise_, nullptr);
    reset();
    promise_ = taken;
    if (taken != nullptr) taken->owner = this;
    return *this;
  }
  ~TaskFrame() { reset(); }

  void reset() noexcept {
    if (promise_ == nullptr) return;
    if (promise_->child != nullptr || promise_->parent != nullptr) [[unlikely]] {
      leave_chain();
    }
    std::exchange(promise_, nullptr)->frame.destroy();
  }

  TaskPromiseBase& promise() const { return *promise_; }
  /// Throws unless there is a frame that has yet to start.
  TaskPromiseBase& unstarted() const {
    if (promise_ == nullptr || promise_->caller) reject_start();
    return *promise_;
  }

 private:
  /// Destroys the frames that this one awaits, innermost first. Leaving that to each frame's
  /// destructor would take stack for every link.
  void leave_chain() noexcept;
  [[noreturn]] void reject_start() const;

  TaskPromiseBase* promise_ = nullptr;
};

template <class T>
struct TaskPromise : TaskPromiseBase {
  Task<T> get_return_object() { return Task<T>(*this); }
  template <class U = T>
    requires std::is_convertible_v<U, T>
  void return_value(U&& result) {
    value.emplace(std::forward<U>(result));
  }
  T take() {
    if (error) std::rethrow_exception(error);
    return std::move(*value);
  }

  std::optional<T> value;
};

template <>
struct TaskPromise<void> : TaskPromiseBase {
  Task<void> get_return_object();
  void return_void() {}
  void take() const {
    if (error) std::rethrow_exception(error);
  }
};

template <class T>
struct TaskAwaiter : std::suspend_always {
  template <class Promise>
  std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> caller) noexcept {
    promise.caller = caller;
    if constexpr (std::is_base_of_v<TaskPromiseBase, Promise>) {
      promise.parent = &caller.promise();
      promise.parent->child = &promise;
    }
    return go_on_with(promise.frame);
  }
  T await_resume() { return static_cast<TaskPromise<T>&>(promise).take(); }

  TaskPromiseBase& promise;
};

/// An activity whose outermost frame is a Task<T>.
template <class T>
class TaskActivity : public Activity {
 public:
  void run(Task<T> task) {
    task_ = std::move(task.frame_);
    TaskPromiseBase& promise = task_.unstarted();
    promise.activity = this;
    start(promise.frame);
  }

 protected:
  /// The task's result, or its exception thrown again.
  T take() { return static_cast<TaskPromise<T>&>(task_.promise()).take(); }
  /// Also for a subclass that holds what the frame borrows, and so must end the frame first.
  void drop_frames() noexcept final { task_.reset(); }

 private:
  TaskFrame task_;
};

template <class T>
inline constexpr bool is_task = false;
template <class T>
inline constexpr bool is_task<Task<T>> = true;

}  // namespace detail

/// A coroutine that starts when it is awaited, or when the runtime calls it as a method.
template <class T>
class [[nodiscard("a Task does nothing until it is awaited")]] Task {
 public:
  using promise_type = detail::TaskPromise<T>;
  using value_type = T;

  Task() = default;
  Task(Task&&) noexcept = default;
  Task& operator=(Task&&) noexcept = default;

  detail::TaskAwaiter<T> operator co_await() { return {{}, frame_.unstarted()}; }

 private:
  friend promise_type;
  friend detail::TaskActivity<T>;

  explicit Task(promise_type& promise) : frame_(&promise) {
    promise.frame = std::coroutine_handle<promise_type>::from_promise(promise);
  }

  detail::TaskFrame frame_;
};

inline Task<void> detail::TaskPromise<void>::get_return_object() { return Task<void>(*this); }

}  // namespace amulet
