// Gives up the core by degrees during a wait: first by yielding, then by ever longer sleeps.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

/// Made when a wait begins.
class Backoff {
 public:
  Duration waited() const { return std::chrono::steady_clock::now() - start_; }

  /// Yields, or sleeps for no longer than `limit`. Returns whether it slept.
  bool wait(Duration limit = Duration::max()) const {
    const Duration so_far = waited();
    const Duration nap = std::min({so_far / 32, kLongestNap, limit - kTimerSlack});
    if (so_far < kAwake || nap <= Duration::zero()) {
      std::this_thread::yield();
      return false;
    }
    std::this_thread::sleep_for(nap);
    return true;
  }

 private:
  static constexpr Duration kAwake = std::chrono::milliseconds(2);
  static constexpr Duration kLongestNap = std::chrono::milliseconds(1);
  /// By about this much the kernel may overshoot a sleep.
  static constexpr Duration kTimerSlack = std::chrono::microseconds(100);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace amulet::detail
