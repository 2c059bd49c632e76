// The address of a future, by which any PE can complete it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>

#include "amulet/runtime/tasks/future.hpp"

namespace amulet::detail {

struct Reply {
  std::uint64_t token = 0;  ///< 0 if nothing waits.
  std::int64_t pe = 0;      ///< Above its 32 low bits, its job's `Replies::run`.

  explicit operator bool() const { return token != 0; }
  friend bool operator==(const Reply&, const Reply&) = default;

  /// It is a destination for `emit`. The answer to an urgent message is as urgent. For a future of
  /// an earlier run, `send` does nothing in a job that has restarted, and else throws.
  Opening open(std::size_t size) const;
  bool prepare_to_send() const;
  void send(const Body& body) const;
  /// The same, but a future on this PE is completed at once, with no message.
  void deliver(const Body& body) const;
  /// `deliver`, if the future is on this PE and a message to it would be the next to run anyway.
  bool deliver_if_next(const Body& body) const;
  /// Makes the awaiter throw an Error with this text.
  void reject(const std::string& error) const;
  void report_progress(std::uint64_t answered, std::uint64_t expected) const;
};

/// Keeps `state` until it is ready, and returns its address.
Reply expect_reply(FutureBase& state);
/// The same for a Promise, whose state is kept only while something else holds it too.
Reply expect_callback(FutureBase& state);
/// The state behind an address on this PE. Throws if it has been completed.
Ref<FutureBase> awaited_by(const Reply& reply);
/// Lets go of the state behind an address on this PE.
void forget_reply(const Reply& reply);

template <class T>
struct Expectation {
  Future<T> future;
  Reply reply;
};

template <class T>
Expectation<T> expect(const char* verb, const Handler* method = nullptr) {
  auto* state = new RemoteState<T>(verb, method);
  return {Future<T>(state), expect_reply(*state)};
}

/// Ready after `count` replies, with the first error among them.
Expectation<void> expect_many(const char* verb, std::uint64_t count);

/// "Tile[3] on PE 2 threw in Tile::advance: ...".
std::string explain_thrown(const std::exception_ptr& error = std::current_exception());

}  // namespace amulet::detail
