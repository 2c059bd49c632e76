// Callback<Args...>, something to call later from anywhere, and Promise<T>, one that can be
// awaited.
#pragma once

#include <type_traits>
#include <utility>

#include <memory>
#include "amulet/runtime/api/signature.hpp"
#include "amulet/runtime/collectives/target.hpp"
#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/tasks/future.hpp"

namespace amulet {

/// A value that can be sent, stored and checkpointed. `Args` are owning types: a method that takes
/// a span or a string_view gives a callback of a vector or a string.
template <class... Args>
class Callback {
 public:
  Callback() = default;
  explicit Callback(detail::Target target) : target_(std::move(target)) {}
  Callback(const Callback&) = default;
  Callback& operator=(const Callback&) = default;
  Callback(Callback&& other) noexcept : target_(other.target_.take()) {}
  Callback& operator=(Callback&& other) noexcept {
    target_ = other.target_.take();
    return *this;
  }

  /// Sends a message, and so returns before the target runs.
  template <class... Values>
  void operator()(Values&&... values) const {
    if constexpr (detail::check_arguments(detail::Types<Args...>{}, detail::Types<Values...>{})) {
      detail::admit_operation();
      detail::give_away(detail::pack_body(detail::stage<Args>(std::forward<Values>(values))...),
                        [&](const detail::Body& body) { target_.fire(body); });
    }
  }

  explicit operator bool() const { return target_.kind != detail::Target::Kind::none; }
  friend bool operator==(const Callback&, const Callback&) = default;
  friend const detail::Target& target_of(const Callback& callback) { return callback.target_; }

  void pup(auto& p) { p | target_; }

 private:
  detail::Target target_;
};

namespace detail {

template <class... P>
Callback<Wire<P>...> callback_for(Types<P...> /*parameters*/, Target target) {
  return Callback<Wire<P>...>(std::move(target));
}

/// Lets a message find a promise's state, if that still lives. Only a misuse makes the pointer.
struct PromiseLink {
  ~PromiseLink() {
    if (state) *state = nullptr;
  }

  std::shared_ptr<FutureBase*> state;
};

/// If `state` belongs to another PE of the caller's job, has that PE fail it, and returns true.
bool fail_on_owner(FutureBase& state, PromiseLink& link);
[[noreturn]] void reject_moved_promise();

}  // namespace detail

/// Gets its value once, from `set_value` or from its callback. It stays on the PE that made it, and
/// its callback still works after the Promise itself is gone.
template <class T = void>
class Promise {
 public:
  Promise() : state_(new State) {}
  Promise(Promise&&) noexcept = default;
  Promise& operator=(Promise&&) noexcept = default;

  Future<T> future() const { return Future<T>(&own_state()); }

  auto callback() {
    State& state = own_state();
    if (!reply_) reply_ = detail::expect_callback(state);
    const detail::Target target{.kind = detail::Target::Kind::promise, .promise = reply_};
    if constexpr (std::is_void_v<T>) {
      return Callback<>(target);
    } else {
      return Callback<T>(target);
    }
  }

  /// The awaiter resumes after the calling method has returned or suspended. A call on another PE
  /// of the job gives the awaiter an Error in place of the value.
  template <class... Value>
    requires(sizeof...(Value) == (std::is_void_v<T> ? 0 : 1))
  void set_value(Value&&... value) {
    if (state_ && !state_->is_callers() && detail::fail_on_owner(*state_, state_->link)) {
      return;
    }
    (detail::expect_unsliced<T>({&typeid(T)}, value), ...);
    own_state().set(std::forward<Value>(value)...);
    if (reply_) detail::forget_reply(reply_);
  }

 private:
  struct State final : detail::RemoteState<T> {
    State() : detail::RemoteState<T>("a Promise") {}

    detail::PromiseLink link;
  };

  State& own_state() const {
    if (!state_) detail::reject_moved_promise();
    state_->expect_owner("Promise");
    return *state_;
  }

  detail::Ref<State> state_;
  detail::Reply reply_;
};

}  // namespace amulet
