// The handlers that run a user's method: on one object, or on all the targets of a PE.
#pragma once

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "amulet/runtime/api/outlets.hpp"
#include "amulet/runtime/api/signature.hpp"
#include "amulet/runtime/objects/delivery.hpp"

namespace amulet::detail {

template <class T, auto M, class Outlet, class... P>
[[gnu::always_inline]] inline void run_method(Object& object, const Body& body,
                                              Types<P...> parameters) {
  using Returned = typename SignatureOf<M>::Returned;
  const auto read_outlet = [](BodyReader& reader) {
    if constexpr (std::is_same_v<Outlet, Nowhere>) {
      return Nowhere{};
    } else {
      Outlet outlet{};
      outlet.reply = reader.read<Reply>();
      return outlet;
    }
  };
  const auto invoke = [&](Holder<P>&... value) -> decltype(auto) {
    return invoke_method<M>(instance_of<T>(object), std::move(value)...);
  };
  if constexpr (is_task<Returned>) {
    // The frame outlives the message, so it gets its own copy of any bytes that it views.
    constexpr bool kViews = (is_view<P> || ...);
    struct FrameArguments {
      OwnedBody body;
      std::tuple<Holder<P>...> values;
    };
    OwnedBody copy = kViews ? OwnedBody(body) : OwnedBody();
    const Body source = kViews ? copy.view() : body;
    BodyReader reader(source, true);
    const Outlet outlet = read_outlet(reader);
    MethodActivity<typename Returned::value_type, FrameArguments, Outlet>* activity = nullptr;
    try {
      activity = new std::remove_pointer_t<decltype(activity)>(
          [&] { return FrameArguments{std::move(copy), read_all(reader, parameters)}; }, outlet);
    } catch (...) {
      return outlet.fail();
    }
    activity->run(std::apply(invoke, activity->arguments.values));
  } else {
    BodyReader reader(body, true);
    const Outlet outlet = read_outlet(reader);
    const auto run = [&]() __attribute__((always_inline)) {
      auto values = read_all(reader, parameters);
      outlet([&]() -> decltype(auto) { return std::apply(invoke, values); });
    };
    if constexpr (std::is_same_v<Outlet, Nowhere>) {
      run();
    } else {
      try {
        run();
      } catch (...) {
        outlet.fail();
      }
    }
  }
}

/// `Type` is there to make the key differ when the result or an inbox's types do.
template <class T, auto M, class Outlet, class Type = decltype(M)>
struct MethodEntry {
  static void invoke(Actor& actor, const Body& body) {
    run_method<T, M, Outlet>(static_cast<Object&>(actor), body, ParametersOf<M>{});
  }

  static consteval Method describe() {
    Method method;
    if constexpr (!std::is_same_v<Outlet, Nowhere>) method.bounce = &bounce_call;
    if constexpr (is_inbox<M>) {
      method.root_type = &typeid(typename T::element_type);
      method.inbox_of = [](Object& object) -> const void* {
        return static_cast<const InboxBase*>(&store_of(instance_of<T>(object).*M));
      };
    }
    return method;
  }

  using Label = Named<M>;
  static constexpr Handler::Run run = &deliver;
  static constexpr Method table = describe();
  static constexpr HandlerKind kind = !std::is_same_v<Outlet, Nowhere> ? HandlerKind::call
                                      : is_inbox<M>                    ? HandlerKind::store
                                                                       : HandlerKind::send;
};

template <class T, auto M>
using SendEntry = MethodEntry<T, M, Nowhere>;
template <class T, auto M>
using CallEntry = MethodEntry<T, M, ToCaller<ResultOfMethod<M>>>;

/// A parameter through which all of a PE's targets see one copy.
template <class P>
inline constexpr bool borrows =
    std::is_lvalue_reference_v<P> || !std::is_same_v<Wire<P>, std::remove_cvref_t<P>>;

template <class T, auto M, class Op, class Parameters = ParametersOf<M>>
class MethodFanout;

template <class T, auto M, class Op, class... P>
class MethodFanout<T, M, Op, Types<P...>> final : public Fanout {
 public:
  MethodFanout(const OwnedBody& arguments, BodyReader& reader)
      : viewed_((is_view<P> || ...) ? arguments : OwnedBody()),
        op_(reader.read<Op>()),
        values_(read_all(reader, Types<P...>{})) {}

  void run(Object& object, Answers* answers, bool last) override {
    constexpr bool kOwns = !(borrows<P> && ...);
    constexpr bool kCopyable = ((borrows<P> || std::is_copy_constructible_v<Holder<P>>) && ...);
    constexpr bool kTrivial = ((borrows<P> || std::is_trivially_copyable_v<Holder<P>>) && ...);
    spent = kOwns && !kTrivial && (last || !kCopyable);
    if constexpr (std::is_same_v<Op, NoAnswer>) {
      run_with(object, Nowhere{});
    } else {
      if (is_task<Returned>) ++answers->running;
      run_with(object, ToAnswers<Op, Result>{*answers, op_, object, is_task<Returned>});
    }
  }

  std::optional<OwnedBody> identity() const override {
    if constexpr (std::is_same_v<Op, NoAnswer> || std::is_same_v<Op, Completion>) {
      return OwnedBody();
    } else if constexpr (std::is_same_v<Op, Gathering>) {
      return pack_body(Gathered<Result>());
    } else {
      Result value = Access::make<Result>();
      if (!set_identity(op_, value)) return std::nullopt;
      return pack_body(stage<Result>(std::move(value)));
    }
  }

 private:
  using Returned = typename SignatureOf<M>::Returned;
  using Result = ResultOfMethod<M>;
  template <class Parameter>
  using Passed =
      std::conditional_t<borrows<Parameter>, const Holder<Parameter>&, Holder<Parameter>>;

  template <class Parameter>
  Passed<Parameter> pass(Holder<Parameter>& value) const {
    if constexpr (borrows<Parameter>) {
      return value;
    } else {
      if constexpr (std::is_copy_constructible_v<Holder<Parameter>>) {
        if (!spent) return value;
      }
      return std::move(value);
    }
  }

  template <class Outlet>
  void run_with(Object& object, const Outlet& outlet) {
    const auto invoke = [&](auto&&... value) -> decltype(auto) {
      return invoke_method<M>(instance_of<T>(object), std::forward<decltype(value)>(value)...);
    };
    const auto passed = [&] {
      return std::apply(
          [&](Holder<P>&... value) { return std::tuple<Passed<P>...>(pass<P>(value)...); },
          values_);
    };
    if constexpr (is_task<Returned>) {
      struct FrameArguments {
        Ref<Fanout> fanout;
        std::tuple<Passed<P>...> values;
      };
      auto* activity = new MethodActivity<typename Returned::value_type, FrameArguments, Outlet>(
          [&] { return FrameArguments{Ref<Fanout>(this), passed()}; }, outlet);
      activity->run(std::apply(invoke, std::move(activity->arguments.values)));
    } else {
      auto values = passed();
      outlet([&]() -> decltype(auto) { return std::apply(invoke, std::move(values)); });
    }
  }

  OwnedBody viewed_;
  Op op_;
  std::tuple<Holder<P>...> values_;
};

template <class T, auto M, class Op, class Type = decltype(M)>
struct FanoutEntry {
  static Fanout* open(const OwnedBody& arguments) {
    const Body body = arguments.view();
    BodyReader reader(body, false);
    return new MethodFanout<T, M, Op>(arguments, reader);
  }

  using Label = Named<M>;
  static constexpr HandlerKind kind = HandlerKind::fanout;
  static constexpr OpenFanout table = &open;
};

// These admit an operation, convert `args` to the parameters' types, and pack or send them.

template <class... P, class... Args>
OwnedBody pack_for(Types<P...> /*parameters*/, const auto& first, Args&&... args) {
  admit_operation();
  return pack_body(first, stage<P>(std::forward<Args>(args))...);
}

template <class... P, class... Args>
[[gnu::always_inline]] inline void send_for(Types<P...> /*parameters*/, const MethodCall& call,
                                            Args&&... args) {
  emit(call, stage<P>(std::forward<Args>(args))...);
}

template <class Result, class... P, class... Args>
[[gnu::always_inline]] inline Future<Result> call_for(Types<P...> /*parameters*/,
                                                      const MethodCall& call, Args&&... args) {
  return emit_call<Result>(call, "call", &call.method, stage<P>(std::forward<Args>(args))...);
}

template <class T, class... Args>
const Handler& constructor_of() {
  return handler_of<ConstructorEntry<T, ConstructorWire<Args>...>>;
}

/// For an element of class `U` in an array of `T`.
template <class T, class U, class... Args>
const Handler& element_constructor_of() {
  if constexpr (std::is_same_v<T, U>) {
    return constructor_of<T, Args...>();
  } else {
    return handler_of<DerivedConstructorEntry<U, ConstructorWire<Args>...>>;
  }
}

template <class... Args>
OwnedBody pack_construction(Args&&... args) {
  admit_operation();
  return pack_body(stage<ConstructorWire<Args>>(std::forward<Args>(args))...);
}

}  // namespace amulet::detail
