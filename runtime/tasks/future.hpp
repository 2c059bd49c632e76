// Future<T>, a result that is on its way, and the state that a reply fills in.
#pragma once

#include <coroutine>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

#include "amulet/runtime/machine/small_pool.hpp"
#include "amulet/runtime/messages/arguments.hpp"
#include "amulet/runtime/tasks/activity.hpp"

namespace amulet {
namespace detail {

/// `T`, with something to stand for void and for a reference.
template <class T>
using Storable =
    std::conditional_t<std::is_void_v<T>, std::monostate,
                       std::conditional_t<std::is_reference_v<T>,
                                          std::reference_wrapper<std::remove_reference_t<T>>, T>>;

/// Names the PE that this thread is running, among all that the process has had. 0 is none.
[[gnu::visibility("default")]] inline constinit thread_local std::uint32_t current_pe_serial = 0;

/// Shared, on one PE, by a Future and whatever will complete it.
class FutureBase : public Pooled, public Waitable {
 public:
  /// Reports say that the waiter waits for `verb`, or for `verb<method>`.
  explicit FutureBase(const char* verb, const Handler* method = nullptr)
      : verb_(verb), method_(method) {}
  /// An error that nobody has seen goes to the running code's scope, or else ends the job.
  virtual ~FutureBase() {
    if (error_) report_unseen_error();
  }

  void retain() { ++references_; }
  void release() {
    if (--references_ == 0) delete this;
  }

  bool is_shared() const { return references_ > 1; }

  bool ready() const { return ready_; }
  bool is_callers() const { return owner_ == current_pe_serial; }
  /// Throws if it belongs to another PE or job than the caller's. `what` is "Future" or "Promise".
  void expect_owner(const char* what) {
    if (!is_callers()) [[unlikely]] {
      adopt_or_reject(what);
    }
  }
  /// The serial of its PE, or 0 if it was made outside a job and no PE has used it.
  std::uint32_t owner() const { return owner_; }

  /// Null unless a coroutine waits for it now.
  const Activity* waiter() const { return waiter_; }
  void watch(Activity& waiter) {
    if (waiter_ != nullptr && waiter_ != &waiter) reject("two tasks await one Future");
    waiter_ = &waiter;
  }
  void unwatch(const Activity* waiter) {
    if (waiter_ == waiter) waiter_ = nullptr;
  }

  /// Completes it with a packed value. The body is read for the last time if `last_use`.
  virtual void accept(const Body& body, bool last_use);
  virtual void fail(std::exception_ptr error);
  /// How far a many-sided operation has got, for the deadlock report.
  void set_progress(std::uint64_t answered, std::uint64_t expected) {
    answered_ = answered;
    expected_ = expected;
  }
  std::string describe() const override;

 protected:
  void expect_pending() const {
    if (ready_) reject("a Promise was given a second value");
  }
  /// Fails with an Error for the exception that is being handled.
  void fail_to_unpack();
  void complete() {
    ready_ = true;
    if (waiter_ != nullptr) std::exchange(waiter_, nullptr)->wake();
  }
  /// Throws the error, if there was one, or if the result has been taken before.
  void claim() {
    if (claimed_) reject("a Future can be awaited only once");
    claimed_ = true;
    if (error_) std::rethrow_exception(error_);
  }

  std::uint64_t answered_ = 0;
  std::uint64_t expected_ = 0;

 private:
  [[noreturn]] static void reject(const char* misuse);
  void report_unseen_error() const noexcept;
  void adopt_or_reject(const char* what);

  std::exception_ptr error_;
  Activity* waiter_ = nullptr;
  const char* verb_;
  const Handler* method_;
  std::uint32_t references_ = 0;
  std::uint32_t owner_ = current_pe_serial;
  bool ready_ = false;
  bool claimed_ = false;
};

template <class T>
class FutureState : public FutureBase {
 public:
  using FutureBase::FutureBase;

  template <class... Value>
  void set(Value&&... value) {
    expect_pending();
    if constexpr (!std::is_void_v<T>) value_.emplace(std::forward<Value>(value)...);
    complete();
  }
  T take() {
    claim();
    if constexpr (!std::is_void_v<T>) return std::move(*value_);
  }

 private:
  std::optional<Storable<T>> value_;
};

/// A state that a message completes.
template <class T>
class RemoteState : public FutureState<T> {
 public:
  using FutureState<T>::FutureState;

  void accept([[maybe_unused]] const Body& body, [[maybe_unused]] bool last_use) override {
    if constexpr (std::is_void_v<T>) {
      this->set();
    } else {
      try {
        BodyReader reader(body, last_use);
        this->set(reader.read<T>());
        if (!is_flat<T> && reader.has_more()) warn_left_over(typeid(T));
      } catch (...) {
        this->fail_to_unpack();
      }
    }
  }
};

/// A counted reference to a state.
template <class State>
class Ref {
 public:
  Ref() = default;
  explicit Ref(State* state) : state_(state) {
    if (state_ != nullptr) state_->retain();
  }
  Ref(const Ref& other) : Ref(other.state_) {}
  Ref(Ref&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Ref() {
    if (state_ != nullptr) state_->release();
  }

  State* get() const { return state_; }
  State* operator->() const { return state_; }
  State& operator*() const { return *state_; }
  explicit operator bool() const { return state_ != nullptr; }

 private:
  State* state_ = nullptr;
};

/// Like every awaiter that `when_any` takes, it can watch and stop watching.
template <class T>
class FutureAwaiter {
 public:
  explicit FutureAwaiter(Ref<FutureState<T>> state) : state_(std::move(state)) {}
  FutureAwaiter(FutureAwaiter&&) noexcept = default;
  ~FutureAwaiter() { unwatch(); }

  bool await_ready() const { return state_->ready(); }
  void await_suspend(std::coroutine_handle<> frame) { watch(suspend(frame, *state_)); }
  T await_resume() { return state_->take(); }

  void watch(Activity& waiter) {
    state_->watch(waiter);
    waiter_ = &waiter;
  }
  void unwatch() {
    if (waiter_ != nullptr) state_->unwatch(std::exchange(waiter_, nullptr));
  }
  std::string describe() const { return state_->describe(); }

 private:
  Ref<FutureState<T>> state_;
  Activity* waiter_ = nullptr;
};

[[noreturn]] void reject_empty_future();

}  // namespace detail

/// Await it once, on the PE that made it. Dropping it cancels nothing, but an error that then has
/// no awaiter ends the job.
template <class T = void>
class Future {
 public:
  using value_type = T;

  Future() = default;
  explicit Future(detail::FutureState<T>* state) : state_(state) {}
  Future(Future&&) noexcept = default;
  Future& operator=(Future&&) noexcept = default;

  /// Whether awaiting it would not suspend.
  bool ready() const { return state_ && state_->ready(); }

  detail::FutureAwaiter<T> operator co_await() const {
    if (!state_) detail::reject_empty_future();
    if (!state_->is_callers() && !state_->ready()) state_->expect_owner("Future");
    return detail::FutureAwaiter<T>(state_);
  }

 private:
  detail::Ref<detail::FutureState<T>> state_;
};

}  // namespace amulet
