// The seam through which logging, tracing and load timing watch a PE.
#pragma once

#include "amulet/runtime/machine/message.hpp"
#include "amulet/runtime/tasks/activity.hpp"

namespace amulet::detail {

/// A PE with no observer pays one predictable branch for each of these.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Users' code starts or resumes. Calls do not nest. A constructor has no actor until it ends.
  virtual void began(const Context& /*context*/) {}
  /// It has returned or suspended. Its object is still here.
  virtual void ended(const Context& /*context*/) {}

  /// Whether to call the two below, which takes every send off the fast path.
  virtual bool watches_messages() const { return false; }
  /// May set `message.mark`. The body has its size, but perhaps not yet its bytes.
  virtual void sending(int /*pe*/, Message& /*message*/) {}
  /// Its handler is about to run.
  virtual void received(const Message& /*message*/) {}
};

}  // namespace amulet::detail
