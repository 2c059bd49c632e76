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
  /// But the PE listens after any run that takes as long as this many short ones.
  static constexpr std::int64_t kShortRunsToListen = 20;
  static constexpr std::uint8_t kShortRunsToTrust = 8;
  static constexpr std::int8_t kRunsBetweenSamples = 127;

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

  /// Uses up one of the method's runs that need no clock, if any is left. If none is, the run
  /// must be timed and `learn` or `time_next_run` called, unless it throws and so ends the job.
  [[gnu::always_inline]] bool runs_untimed(HandlerId method) {
    return --profiles_[method].untimed_runs >= 0;
  }

  bool may_be_long(HandlerId method) const { return profiles_[method].runs_to_trust != 0; }
  /// How many messages the method sent in its last long run.
  std::uint32_t usual_sends(HandlerId method) const { return profiles_[method].sends; }

  /// False for a negative time too, which a thread that has changed cores may measure.
  bool is_short(Ticks time) const {
    return static_cast<std::uint64_t>(time) <= static_cast<std::uint64_t>(short_);
  }
  void time_next_run(HandlerId method) { profiles_[method].untimed_runs = 0; }

  /// Notes a timed run. Returns whether it took long enough for the PE to listen.
  bool learn(HandlerId method, Ticks time, std::uint64_t sends) {
    Profile& profile = profiles_[method];
    profile.untimed_runs = 0;
    const bool was_long = time > short_ + (static_cast<Ticks>(sends) * for_each_send_);
    if (was_long) {
      profile.runs_to_trust = kShortRunsToTrust;
      profile.sends = std::min<std::uint64_t>(sends, UINT16_MAX);
    } else if (profile.runs_to_trust == 0) {
      profile.untimed_runs = runs_between_samples_;
    } else {
      --profile.runs_to_trust;
    }
    return was_long || time > kShortRunsToListen * short_;
  }

 private:
  struct Profile {
    std::int8_t untimed_runs = 0;
    std::uint8_t runs_to_trust = 0;
    std::uint16_t sends = 0;
  };

  std::vector<Profile> profiles_;
  Ticks short_;
  Ticks for_each_send_;
  std::int8_t runs_between_samples_ = kRunsBetweenSamples;
};

}  // namespace amulet::detail
