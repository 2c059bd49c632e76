// +balance-every auto: whether a balancing would gain more than it costs.
//
// An imbalance that has cost so much since the last balancing will cost as much again in as long a
// time. Balancing when that equals its own cost is the best period for a load that drifts steadily.
#pragma once

#include "amulet/runtime/balance/meter.hpp"

namespace amulet::detail {

class Forecast {
 public:
  /// `took` is the time that it took to gather the sample.
  bool favours_balancing(const LoadSample& sample, Duration now, Duration took);
  /// A balancing has taken that long, and has left that imbalance.
  void note_balancing(Duration now, Duration took, double imbalance_left);

  /// How long to wait before the next sample.
  Duration interval() const { return interval_; }
  /// What part of the measured loads the next sample should keep, so that a long even past does
  /// not hide a change.
  double kept() const { return kept_; }

 private:
  static constexpr Duration kLeastWait = std::chrono::milliseconds(1);

  void adapt_patience(Duration age, double excess);

  Duration patience_ = 2 * kLeastWait;  ///< The least age of loads that it acts on.
  double last_excess_ = 1e9;
  Duration since_{};  ///< When the measured loads begin, in effect.
  double cost_ = 0;   ///< Of the last balancing's protocol, in seconds.
  double imbalance_left_ = 1;
  Duration interval_ = kLeastWait;
  double kept_ = 1;
};

}  // namespace amulet::detail
