// <amulet/compose.hpp>: what lets libraries share a job. See docs/libraries.md.
#pragma once

#include <memory>
#include <optional>
#include <source_location>
#include <type_traits>
#include <utility>

#include "amulet/amulet.hpp"
#include "amulet/runtime/api/derived.hpp"
#include "amulet/runtime/api/tagged.hpp"
#include "amulet/runtime/control/finish.hpp"

namespace amulet {
namespace detail {

/// What `finish` returns for a body that returns `Returned`.
template <class Returned>
struct Finished {
  using Type = void;
};
template <class R>
struct Finished<Task<R>> {
  using Type = R;
};

/// The body of a `finish` that is a coroutine, and its result.
template <class Body, class R>
struct FinishBody {
  struct Outlet {
    void operator()(const auto& produce) const {
      if constexpr (std::is_void_v<R>) {
        produce();
      } else {
        result->emplace(produce());
      }
    }

    std::optional<Storable<R>>* result;
  };

  static void start(const std::shared_ptr<FinishBody>& self) {
    Task<R> task = self->body();
    using Running = MethodActivity<R, std::shared_ptr<FinishBody>, Outlet>;
    (new Running([&] { return self; }, Outlet{&self->result}))->run(std::move(task));
  }

  Body body;
  std::optional<Storable<R>> result{};
};

}  // namespace detail

/// Runs `body`, and ends when all that it causes has: messages, collectives, inserts, chares and
/// coroutines. Other work does not delay it. It gives the result of a `body` that is a Task, or
/// throws an Error for the first exception that nothing in the scope caught.
template <std::invocable Body,
          class R = typename detail::Finished<std::invoke_result_t<Body&>>::Type>
Task<R> finish(Body body, std::source_location where = std::source_location::current()) {
  if constexpr (detail::is_task<std::invoke_result_t<Body&>>) {
    using Kept = detail::FinishBody<Body, R>;
    const std::shared_ptr<Kept> kept(new Kept{std::move(body)});
    const Future<void> ended =
        detail::start_scope([&] { Kept::start(kept); }, where.file_name(), where.line());
    co_await ended;
    if constexpr (!std::is_void_v<R>) co_return std::move(*kept->result);
  } else {
    static_assert(std::is_void_v<std::invoke_result_t<Body&>>,
                  "amulet: the body of a finish must return nothing or a Task; to await a Future "
                  "in it, make it a coroutine.");
    const Future<void> ended =
        detail::start_scope([&] { body(); }, where.file_name(), where.line());
    co_await ended;
  }
}

/// For `proxy.with(InOrder{})`: the messages that one object sends to one object through such
/// proxies start in the order sent.
struct InOrder : detail::InOrderOption {};

/// Joins the running member of a dense array or of a group to the scan with this tag. Once all have
/// joined, it gets the values of those before it combined in index order, or the identity.
template <class Op, class Value, class V = detail::ConstructorWire<Value>>
Future<V> scan(const Tag& tag, const Op& op, Value&& value) {
  static_cast<void>(detail::uses_tagged_collectives<V>);
  return detail::join_scan<V>(detail::ordered_team({detail::TaggedCollective::Kind::scan, tag}),
                              tag, op, std::forward<Value>(value));
}

}  // namespace amulet
