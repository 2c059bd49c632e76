// Decides when bundles must leave, given that nothing ages them while a method computes.
#pragma once

#include <cstdint>
#include <vector>

#include "amulet/runtime/machine/message.hpp"
#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

/// Learns from timed samples which methods are short. Before any other, bundles are flushed; and
/// its first few messages leave at once, unless it is known to send many.
class Pacer {
 public:
  static constexpr Duration kShort = std::chrono::microseconds(10);
  /// A producer that does little but send gains more from full bundles than it loses by waiting.
  static constexpr Duration kShortForEachSend{60};
  static constexpr std::uint8_t kShortRunsToTrust = 8;
  static constexpr std::uint8_t kRunsBetweenSamples = 63;
  static constexpr std::uint64_t kManyMessages = 32;
  static constexpr int kEagerMessages = 4;

  struct Habit {
    std::uint8_t untimed_runs = 0;
    std::uint8_t short_runs = 0;
    bool sends_many = false;

    /// Uses up one of the runs that need no clock, if any is left.
    bool runs_untimed() {
      if (untimed_runs == 0) return false;
      --untimed_runs;
      return true;
    }
    bool known_short() const { return short_runs == kShortRunsToTrust; }
  };

  Habit& habit_of(HandlerId method) {
    if (method >= habits_.size()) habits_.resize(method + 1);
    return habits_[method];
  }

  bool timing() const { return timing_; }
  void start_sample(Duration now, std::uint64_t sent) {
    timing_ = true;
    started_ = now;
    sent_before_ = sent;
  }
  /// Returns whether the method was long.
  bool end_sample(HandlerId method, Duration now, std::uint64_t sent) {
    timing_ = false;
    Habit& habit = habit_of(method);
    const std::uint64_t sends = sent - sent_before_;
    const bool was_long = now - started_ > kShort + sends * kShortForEachSend;
    habit.sends_many = sends > kManyMessages;
    if (was_long) {
      habit.short_runs = 0;
    } else if (habit.known_short()) {
      habit.untimed_runs = kRunsBetweenSamples;
    } else {
      ++habit.short_runs;
    }
    return was_long;
  }
  /// Time inside the transport is not the method's, or eager sends would keep it looking long.
  void excuse(Duration time) { started_ += time; }

 private:
  std::vector<Habit> habits_;
  Duration started_{};
  std::uint64_t sent_before_ = 0;
  bool timing_ = false;
};

}  // namespace amulet::detail
