// Where a method's result goes, whether it returns at once or is a coroutine.
#pragma once

#include <type_traits>
#include <utility>

#include "amulet/runtime/api/gathered.hpp"
#include "amulet/runtime/collectives/fanout.hpp"
#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/tasks/task.hpp"

namespace amulet::detail {

// Each is called with a function that returns the result or throws. `fail` is for the exception
// that is being handled, when the arguments cannot be unpacked.

/// Nobody waits, so an exception ends the job.
struct Nowhere {
  void operator()(const auto& produce) const { static_cast<void>(produce()); }
  [[noreturn]] static void fail() { throw; }
};

template <class Result>
struct ToCaller {
  void operator()(const auto& produce) const {
    try {
      if constexpr (std::is_void_v<Result>) {
        produce();
        if (!reply.deliver_if_next({})) emit(reply);
      } else {
        answer(stage<Result>(produce()));
      }
    } catch (...) {
      fail();
    }
  }
  void fail() const { reply.reject(explain_thrown()); }

  /// A flat result is its own packed form, so one whose turn would come next anyway needs no
  /// message.
  void answer(auto&& staged) const {
    if constexpr (is_flat<Result>) {
      if (reply.deliver_if_next({std::as_bytes(std::span(&staged, 1))})) return;
    }
    emit(reply, staged);
  }

  Reply reply;
};

/// In place of an operation: `broadcast` wants nothing back, and `call` only to know that all ran.
struct NoAnswer {};
struct Completion {};

template <class Op, class Result>
struct ToAnswers {
  void operator()(const auto& produce) const {
    try {
      if constexpr (std::is_same_v<Op, Completion>) {
        static_cast<void>(produce());
        ++answers.gathered.count;
      } else if constexpr (std::is_same_v<Op, Gathering>) {
        Gathered<Result> own;
        own.emplace_back(member.key, to_wire<Result>(produce()));
        answers.gathered.add(Concat{}, std::move(own));
      } else {
        answers.gathered.add(op, to_wire<Result>(produce()));
      }
    } catch (...) {
      answers.add_failure(explain_thrown());
    }
    if (is_frame) answers.end_frame();
  }

  Answers& answers;
  const Op& op;
  const Object& member;
  bool is_frame;
};

/// A coroutine method, with whatever its parameters refer to.
template <class R, class FrameArguments, class Outlet>
class MethodActivity final : public TaskActivity<R> {
 public:
  /// `keep` builds the arguments in place.
  MethodActivity(const auto& keep, const Outlet& outlet) : arguments(keep()), outlet_(outlet) {}
  ~MethodActivity() override { this->drop_frames(); }

  FrameArguments arguments;

 private:
  void deliver_result() override {
    outlet_([this] { return this->take(); });
  }

  Outlet outlet_;
};

}  // namespace amulet::detail
