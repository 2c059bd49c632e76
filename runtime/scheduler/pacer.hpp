// Learns which methods are long, at the cost of a counter for those that are not.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "amulet/runtime/machine/message.hpp"
#include "amulet/runtime/machine/ticks.hpp"

namespace amulet::detail {

/// Bundles leave before a method that may be long, and a PE listens for urgent messages after one
/// that was. A method is timed until it has been short several times in a row, and then only now
/// and then. If it turns long in between, the progress thread's tick bounds the harm.
class Pacer {
 public:
  static constexpr std::int64_t kShortNanoseconds = 10'000;
  /// A producer that does little but send gains more from full bundles than it loses by waiting.
  static constexpr std::int64_t kNanosecondsForEachSend = 60;
  static constexpr std::uint8_t kShortRunsToTrust = 8;
  static constexpr std::uint8_t kRunsBetweenSamples = 255;

  /// With `trusting`, a method counts as short until it is seen to be long.
  Pacer(std::size_t handlers, double ticks_per_nanosecond, bool trusting)
      : profiles_(handlers, {.runs_to_trust = trusting ? std::uint8_t{0} : kShortRunsToTrust}),
        short_(static_cast<Ticks>(kShortNanoseconds * ticks_per_nanosecond)),
        for_each_send_(static_cast<Ticks>(kNanosecondsForEachSend * ticks_per_nanosecond)) {}

  /// For observers, which need the time of every run.
  void time_every_run() {
    runs_between_samples_ = 0;
    for (Profile& profile : profiles_) profile.untimed_runs = 0;
  }

  /// Uses up one of the method's runs that need no clock, if any is left.
  [[gnu::always_inline]] bool runs_untimed(HandlerId method) {
    std::uint8_t& left = profiles_[method].untimed_runs;
    if (left == 0) return false;
    --left;
    return true;
  }

  bool may_be_long(HandlerId method) const { return profiles_[method].runs_to_trust != 0; }
  /// How many messages the method sent in its last long run.
  std::uint32_t usual_sends(HandlerId method) const { return profiles_[method].sends; }

  /// Notes a timed run. Returns whether it took long enough for the PE to listen.
  [[gnu::always_inline]] bool learn(HandlerId method, Ticks time, std::uint64_t sends) {
    Profile& profile = profiles_[method];
    if (time > short_ && time > short_ + static_cast<Ticks>(sends) * for_each_send_) [[unlikely]] {
      profile.runs_to_trust = kShortRunsToTrust;
      profile.sends = std::min<std::uint64_t>(sends, UINT16_MAX);
    } else if (profile.runs_to_trust == 0) {
      profile.untimed_runs = runs_between_samples_;
    } else {
      --profile.runs_to_trust;
    }
    return time > short_;
  }

 private:
  struct Profile {
    std::uint8_t untimed_runs = 0;
    std::uint8_t runs_to_trust = 0;
    std::uint16_t sends = 0;
  };

  std::vector<Profile> profiles_;
  Ticks short_;
  Ticks for_each_send_;
  std::uint8_t runs_between_samples_ = kRunsBetweenSamples;
};

}  // namespace amulet::detail
