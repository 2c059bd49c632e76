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

struct TaskPromiseBase {
  struct Finish : std::suspend_always {
    template <class Promise>
    std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> frame) noexcept {
      TaskPromiseBase& promise = frame.promise();
      if (promise.activity == nullptr) return go_on_with(promise.caller);
      promise.activity->end();
      return std::noop_coroutine();
    }
  };

  static void* operator new(std::size_t size) { return allocate_small(size); }
  static void operator delete(void* frame, std::size_t size) noexcept { free_small(frame, size); }

  std::suspend_always initial_suspend() noexcept { return {}; }
  Finish final_suspend() noexcept { return {}; }
  void unhandled_exception() noexcept { error = std::current_exception(); }

  std::coroutine_handle<> caller;
  Activity* activity = nullptr;  ///< Set in an outermost frame, which has no caller.
  std::exception_ptr error;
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
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) noexcept {
    frame.promise().caller = caller;
    return go_on_with(frame);
  }
  T await_resume() { return frame.promise().take(); }

  std::coroutine_handle<TaskPromise<T>> frame;
};

/// An activity whose outermost frame is a Task<T>.
template <class T>
class TaskActivity : public Activity {
 public:
  void run(Task<T> task) {
    task_ = std::move(task);
    const auto frame = task_.unstarted();
    frame.promise().activity = this;
    start(frame);
  }

 protected:
  /// The task's result, or its exception thrown again.
  T take() { return task_.frame_.promise().take(); }
  /// For a subclass that holds what the frame borrows, and so must end the frame first.
  void drop_frame() { task_ = {}; }

 private:
  Task<T> task_;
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
  Task(Task&& other) noexcept : frame_(std::exchange(other.frame_, {})) {}
  Task& operator=(Task other) noexcept {
    std::swap(frame_, other.frame_);
    return *this;
  }
  ~Task() {
    if (frame_) frame_.destroy();
  }

  detail::TaskAwaiter<T> operator co_await() { return {{}, unstarted()}; }

 private:
  friend promise_type;
  friend detail::TaskActivity<T>;
  using Frame = std::coroutine_handle<promise_type>;

  explicit Task(promise_type& promise) : frame_(Frame::from_promise(promise)) {}

  Frame unstarted() const {
    if (!frame_ || frame_.promise().caller) throw Error("a Task can be awaited only once");
    return frame_;
  }

  Frame frame_;
};

inline Task<void> detail::TaskPromise<void>::get_return_object() { return Task<void>(*this); }

}  // namespace amulet
