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
// that is being handled, when the arguments cannot be unpacked. `hand_over` is for a coroutine that
// has ended at a move point, and gives an address that takes the result in its place.

/// Nobody waits, so an exception ends the job.
struct Nowhere {
  static Reply hand_over(const auto& /*arguments*/) { return {}; }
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
  Reply hand_over(const auto& /*arguments*/) const { return reply; }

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
void add_answer(Answers& answers, const Op& op, const Key& member, const auto& produce) {
  if constexpr (std::is_same_v<Op, Completion>) {
    static_cast<void>(produce());
    ++answers.gathered.count;
  } else if constexpr (std::is_same_v<Op, Gathering>) {
    Gathered<Result> own;
    own.emplace_back(member, to_wire<Result>(produce()));
    answers.gathered.add(Concat{}, std::move(own));
  } else {
    answers.gathered.add(op, to_wire<Result>(produce()));
  }
}

template <class Op, class Result>
struct ToAnswers {
  void operator()(const auto& produce) const {
    try {
      add_answer<Op, Result>(answers, op, member.key, produce);
    } catch (...) {
      answers.add_failure(explain_thrown());
    }
    if (is_frame) answers.end_frame();
  }

  Reply hand_over(const auto& arguments) const {
    const auto add = [](const MovedAnswer& moved, const Body& body) {
      add_answer<Op, Result>(moved.answers, *static_cast<const Op*>(moved.op), moved.member, [&] {
        if constexpr (!std::is_same_v<Op, Completion>) return BodyReader(body, true).read<Result>();
      });
    };
    return expect_moved_answer({answers, arguments.fanout, &op, member.key, add});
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
  static constexpr bool kIsMethod =
      requires(const Outlet& outlet, FrameArguments& kept) { outlet.hand_over(kept); };

  bool is_method() const override { return kIsMethod; }
  void hand_over_result(Reply& address) override {
    if constexpr (kIsMethod) address = outlet_.hand_over(arguments);
  }
  void deliver_result() override {
    outlet_([this] { return this->take(); });
  }

  Outlet outlet_;
};

}  // namespace amulet::detail
