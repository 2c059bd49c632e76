// One message's arguments, unpacked once for all its targets on a PE.
#pragma once

#include <cstdint>
#include <optional>

#include "amulet/runtime/collectives/partial.hpp"
#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/objects/object.hpp"
#include "amulet/runtime/tasks/future.hpp"

namespace amulet::detail {

/// Where the results of a call on many targets gather on one PE.
class Answers {
 public:
  /// A coroutine has added its result, and was the last.
  virtual void frames_ended() = 0;
  /// Counts a member that threw. The caller hears at once, as others may wait for that member.
  virtual void add_failure(std::string error) = 0;

  void end_frame() {
    if (--running == 0) frames_ended();
  }

  PartialResult gathered;
  std::uint64_t running = 0;  ///< Coroutines that have yet to add theirs.

 protected:
  ~Answers() = default;
};

/// Coroutines that borrow from it keep it alive.
class Fanout : public Pooled {
 public:
  virtual ~Fanout() = default;

  /// Runs the method on `object`. Without `answers`, its result is dropped and an exception comes
  /// out. If `last`, by-value arguments are moved, and `spent` is set if there are any.
  virtual void run(Object& object, Answers* answers, bool last) = 0;
  /// The result over no members, if there is one.
  virtual std::optional<OwnedBody> identity() const { return OwnedBody(); }

  void retain() { ++references_; }
  void release() {
    if (--references_ == 0) delete this;
  }

  bool spent = false;

 private:
  std::uint64_t references_ = 0;
};

/// The answer of a member that has moved in mid-method. It still counts as running where it began.
struct MovedAnswer {
  Answers& answers;
  Ref<Fanout> fanout;  ///< It holds the operation.
  const void* op;
  Key member;
  void (*add)(const MovedAnswer&, const Body& result);
};

Reply expect_moved_answer(MovedAnswer answer);

/// The table of a handler for many targets. `arguments` outlive the call, but not the Fanout.
using OpenFanout = Fanout* (*)(const OwnedBody& arguments);

/// Arguments that are unpacked when first needed, and again if they have been moved from.
class Payload {
 public:
  Payload() = default;
  Payload(const Handler& method, OwnedBody arguments)
      : method_(&method), arguments_(std::move(arguments)) {}

  const Handler& method() const { return *method_; }
  Body arguments() const { return arguments_.view(); }

  /// Runs it as a method of `object`, and redeems `ticket` for that.
  void run(Pe& pe, Object& object, Answers* answers, bool last, const Ticket& ticket);
  /// Sends the caller the combined result, the identity or the error.
  void answer(PartialResult& gathered, const Reply& reply);

 private:
  /// Returns whether it could. If not, `answers` gets the error, or without them it is thrown.
  bool open(Answers* answers);
  bool is_open() const { return opened_ && !opened_->spent; }

  const Handler* method_ = nullptr;
  OwnedBody arguments_;
  Ref<Fanout> opened_;
};

}  // namespace amulet::detail
