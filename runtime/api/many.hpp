// The verbs that arrays, groups and sections share.
#pragma once

#include <concepts>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "amulet/runtime/api/proxy.hpp"
#include "amulet/runtime/collectives/requests.hpp"

namespace amulet::detail {

/// The members that a proxy stands for.
struct Selection {
  Identity whole;
  std::shared_ptr<const std::vector<Key>> keys;  ///< Null for all of them.
};

/// `Self` has `dispatch(method, arguments, reply)`, and a friend `selection_of`.
template <class T, class Self>
class Many {
 public:
  /// Runs `M` once on every member.
  template <auto M, class... Args>
  void broadcast(Args&&... args) const {
    if constexpr (check_send<T, M, Args...>()) {
      self().dispatch(handler_of<FanoutEntry<T, M, NoAnswer>>,
                      pack_for(ParametersOf<M>{}, NoAnswer{}, std::forward<Args>(args)...), {});
    }
  }

  /// The same, with a future that is ready when all have finished. It throws as soon as one has.
  template <auto M, class... Args>
  Future<void> call(Args&&... args) const {
    if constexpr (check_send<T, M, Args...>()) {
      return ask<void, M>(remote<void>("call"), Completion{}, std::forward<Args>(args)...);
    } else {
      return {};
    }
  }

  /// The same, with the members' results combined by `op`.
  template <auto M, class Op, class... Args>
  Future<ResultOfMethod<M>> reduce(const Op& op, Args&&... args) const {
    if constexpr (check_reduce<M, Op, Args...>()) {
      return ask<ResultOfMethod<M>, M>(remote<ResultOfMethod<M>>("reduce"), op,
                                       std::forward<Args>(args)...);
    } else {
      return {};
    }
  }

  /// The same, with the members' results in index order. Not for a whole sparse array.
  template <auto M, class... Args>
  auto gather(Args&&... args) const {
    if constexpr (check_gather<M, Args...>()) {
      using Result = ResultOfMethod<M>;
      const Shape shape = selection_of(self()).whole.shape;
      if (std::is_same_v<Self, Array<T>> && self() && !shape) reject_sparse_gather();
      const auto make_state = [&](const Handler& method) {
        return new GatherState<typename T::index_type, Result>(method, shape);
      };
      return ask<std::vector<Result>, M>(make_state, Gathering{}, std::forward<Args>(args)...);
    } else {
      return Future<void>();
    }
  }

  /// The proxies of single members that are made from the result keep their messages in order.
  [[nodiscard]] Self with(std::derived_from<InOrderOption> auto /*in_order*/) const {
    Self changed = self();
    changed.handling_.route.set_in_order(true);
    return changed;
  }
  [[nodiscard]] Self with(Priority priority) const {
    Self changed = self();
    changed.handling_.priority = priority.value;
    return changed;
  }

  /// A proxy whose messages, and those of the proxies, sections and callbacks made from it, travel
  /// by a strategy. `strategy` is the default, which +via and +config can replace by `name`.
  template <class S>
  [[nodiscard]] Self via(std::string_view name, const S& strategy) const {
    Self changed = self();
    changed.handling_.route = make_route(selection_of(self()), name, strategy);
    changed.handling_.route.set_in_order(handling_.route.in_order());
    return changed;
  }

  /// The running object has sent its last message of this round through this proxy's strategy.
  void end_round() const { detail::end_round(handling_.route); }
  /// Ready when the round that the running object last ended has finished on every PE.
  Future<void> round_done() const { return detail::round_done(handling_.route); }

 protected:
  Many() = default;

  Handling handling_;

 private:
  const Self& self() const { return static_cast<const Self&>(*this); }

  template <auto M, class Op, class... Args>
  static consteval bool check_reduce() {
    if constexpr (!check_call<T, M, Args...>()) {
      return false;
    } else if constexpr (std::is_void_v<ResultOfMethod<M>>) {
      static_assert(
          !std::is_void_v<ResultOfMethod<M>>,
          "amulet: reduce needs a method that returns a value; use call to wait for all.");
      return false;
    } else {
      return check_values<std::decay_t<Op>>();
    }
  }

  template <auto M, class... Args>
  static consteval bool check_gather() {
    if constexpr (!check_call<T, M, Args...>()) {
      return false;
    } else {
      static_assert(
          !std::is_void_v<ResultOfMethod<M>>,
          "amulet: gather needs a method that returns a value; use call to wait for all.");
      return !std::is_void_v<ResultOfMethod<M>>;
    }
  }

  /// `make_state(method)` returns the new state of the future.
  template <class Result, auto M, class Op, class... Args>
  Future<Result> ask(const auto& make_state, const Op& op, Args&&... args) const {
    const Handler& method = handler_of<FanoutEntry<T, M, Op>>;
    OwnedBody arguments = pack_for(ParametersOf<M>{}, op, std::forward<Args>(args)...);
    FutureState<Result>* state = make_state(method);
    Future<Result> future(state);
    self().dispatch(method, std::move(arguments), expect_reply(*state));
    return future;
  }

  template <class Result>
  static auto remote(const char* verb) {
    return [verb](const Handler& method) { return new RemoteState<Result>(verb, &method); };
  }
};

}  // namespace amulet::detail
