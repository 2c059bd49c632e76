// <amulet/moving.hpp>: elements that move in mid-loop, and that say where they are.
// See docs/balancing.md.
#pragma once

#include <coroutine>
#include <tuple>
#include <type_traits>
#include <utility>

#include "amulet/amulet.hpp"
#include "amulet/runtime/objects/move_points.hpp"

namespace amulet {
namespace detail {

/// A continuation's result goes to its Reply, or nowhere if that is empty.
template <class Result>
struct ToAnyCaller : ToCaller<Result> {
  void operator()(const auto& produce) const {
    this->reply ? ToCaller<Result>::operator()(produce) : Nowhere{}(produce);
  }
  void fail() const { this->reply ? ToCaller<Result>::fail() : Nowhere::fail(); }
};

/// It holds references, and so must be awaited in the expression that makes it.
template <auto M, class... Args>
class [[nodiscard("move_point does nothing unless it is awaited")]] MovePoint {
 public:
  explicit MovePoint(Args&&... args) : args_(std::forward<Args>(args)...) {}

  static bool await_ready() { return false; }
  template <class R>
  [[gnu::always_inline]] bool await_suspend(std::coroutine_handle<TaskPromise<R>> frame) {
    static_assert(std::is_same_v<Wire<R>, ResultOfMethod<M>>,
                  "amulet: the method of a move_point must have the same result type as the "
                  "coroutine that it is in.");
    Activity* activity = frame.promise().activity;
    if (activity != nullptr && !activity->move_points->need_look) [[likely]] {
      return false;
    }
    return look(activity);
  }
  static void await_resume() {}

 private:
  using T = typename SignatureOf<M>::Class;

  [[gnu::noinline]] bool look(Activity* activity) {
    if constexpr (check_call<T, M, Args...>()) {
      if (!is_due_to_move(activity, typeid(typename T::element_type))) return false;
      const auto pack = [](auto&&... each) {
        return pack_for(ParametersOf<M>{}, Reply{}, std::forward<decltype(each)>(each)...);
      };
      // This object goes with the frame.
      continue_elsewhere(*activity, handler_of<MethodEntry<T, M, ToAnyCaller<ResultOfMethod<M>>>>,
                         std::apply(pack, std::move(args_)));
    }
    return true;
  }

  std::tuple<Args&&...> args_;
};

}  // namespace detail

/// A point in the program's own space: `x`, `y` and `z`, or `[axis]`.
using Position = detail::Position;

/// Tells balancers where the running element is from now on.
inline void set_position(const Position& position) { detail::set_running_position(position); }

/// Does nothing, unless the running element is due to move. Then its coroutine ends here, it moves,
/// and `M(args...)` goes on in its place and gives the result.
template <auto M, class... Args>
[[gnu::always_inline]] inline detail::MovePoint<M, Args...> move_point(Args&&... args) {
  return detail::MovePoint<M, Args...>(std::forward<Args>(args)...);
}

}  // namespace amulet
