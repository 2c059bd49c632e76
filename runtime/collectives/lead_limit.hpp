// Keeps a member that contributes in a loop, and awaits `throttle`, from running far ahead of the
// other members or of the results' receiver.
//
// When a PE has contributed to a megabyte of rounds, it asks the root to say when the last of them
// has been delivered. Until then, a coroutine that has got that far waits in its next `throttle`.
// The slowest member never waits, since all others have passed its round. A member may also be
// waiting for the one that is held back; so if no round ends for a while, the root lets the PEs go
// on, with twice the lead.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "amulet/runtime/collectives/partial.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

class LeadLimit final : Alarm {
 public:
  explicit LeadLimit(Collection& collection) : collection_(collection) {}
  ~LeadLimit();

  /// A coroutine has contributed to `round`, whose values on this PE are `values`.
  void contributed(Activity& producer, std::uint64_t round, const PartialResult& values);

  /// At the root: the results of the rounds before `count` have been delivered.
  void delivered(std::uint64_t count) {
    delivered_ = count;
    if (!askers_.empty()) answer(count, false);
  }

  // The handlers of its two messages.
  void asked(int pe, std::uint64_t round);
  void answered(bool stalled);

 private:
  static constexpr std::uint64_t kUsualLead = std::uint64_t{1} << 20;

  void answer(std::uint64_t before_round, bool stalled);
  void ring() override;

  Collection& collection_;
  std::uint64_t counted_ = 0;  ///< The rounds before this are in `lead_`, or have been delivered.
  std::uint64_t lead_ = 0;     ///< In bytes.
  std::uint64_t most_lead_ = kUsualLead;
  std::uint64_t asked_for_ = 0;  ///< The round that `gate_` waits for.
  std::shared_ptr<Gate> gate_;

  // At the root.
  std::multimap<std::uint64_t, int> askers_;
  std::optional<InFlight> owes_answers_;
  std::uint64_t delivered_ = 0;
  std::uint64_t delivered_at_alarm_ = 0;
};

}  // namespace amulet::detail
