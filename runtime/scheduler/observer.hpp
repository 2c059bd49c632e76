// The seam through which logging, tracing and load timing watch a PE.
#pragma once

#include <span>

#include "amulet/runtime/machine/message.hpp"
#include "amulet/runtime/machine/ticks.hpp"
#include "amulet/runtime/messages/actor.hpp"

namespace amulet::detail {

/// An observer costs the calls that it asks for, and changes no message's path.
class Observer {
 public:
  /// Which calls it gets, as bits for `Scheduler::observe`.
  enum Events : unsigned { kStarts = 1, kEnds = 2, kMessages = 4, kAddresses = 8, kCounts = 16 };

  virtual ~Observer() = default;

  /// kStarts: users' code starts or resumes. Calls do not nest. A constructor has no actor yet.
  virtual void began(const Context& /*context*/) {}
  /// kEnds: that code has returned or suspended, after `time` since `start`. Its object is still
  /// here.
  virtual void ended(const Context& /*context*/, Ticks /*start*/, Ticks /*time*/) {}

  /// kEnds: may be called in its place, for an object's method.
  virtual void method_ended(const Context& context, Ticks start, Ticks time) {
    ended(context, start, time);
  }

  /// kEnds: other PEs have spent `time` on behalf of the code that is running.
  virtual void helped(const Context& /*context*/, Ticks /*time*/) {}

  /// kMessages or kCounts: may set `message.mark`. The body has its size, but perhaps not yet its
  /// bytes.
  virtual void sending(int /*pe*/, Message& /*message*/) {}
  /// kMessages: the message's handler is about to run. kCounts: the same, unless the message runs
  /// a method straight from its record.
  virtual void received(Message& /*message*/) {}
  /// kCounts: in place of `sending`, for most messages to one object. They get no mark.
  virtual void opened(int /*pe*/, HandlerId /*method*/, std::size_t /*body_bytes*/) {}

  /// kAddresses: whatever is running sends `bytes` to each of these members, by whichever strategy.
  virtual void addressed(std::uint64_t /*collection*/, std::span<const Key> /*keys*/,
                         std::size_t /*bytes*/) {}
};

}  // namespace amulet::detail
