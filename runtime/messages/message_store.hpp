// Messages that cannot run yet, kept until whatever they wait for has happened.
#pragma once

#include <utility>
#include <vector>

#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// Their memory counts in the outbox. They do not hold off quiescence: whatever ends their wait is
/// in flight itself, or else is up to the program.
class MessageStore {
 public:
  bool empty() const { return messages_.empty(); }
  const std::vector<OwnedMessage>& messages() const { return messages_; }

  /// A store's messages all wait for the same `reason`. Those that wait for the program end the job
  /// at +buffer-limit, as their senders are long past catching an error.
  void keep(Pe& pe, const Message& message, WaitsFor reason = WaitsFor::runtime) {
    if (empty()) charge_ = Charge(pe.outbox, 0, reason);
    charge_.add(messages_.emplace_back(message).footprint());
    if (pe.outbox.holds_too_much() && reason == WaitsFor::program) reject_backlog(pe);
  }

  /// Empties the store.
  std::vector<OwnedMessage> take() {
    charge_ = {};
    return std::exchange(messages_, {});
  }

  /// Empties the store into the run queue, so that each handler runs again.
  void release(Pe& pe) {
    for (const OwnedMessage& each : take()) pe.outbox.send(pe.rank, each.message());
  }

 private:
  std::vector<OwnedMessage> messages_;
  Charge charge_;
};

}  // namespace amulet::detail
