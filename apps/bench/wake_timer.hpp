// A thread that rouses a sleeper again and again, and the time that each took to wake.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

namespace bench {

class WakeTimer {
 public:
  using Clock = std::chrono::steady_clock;

  /// For the waking thread. The sleeper has time to fall fast asleep, and the odd length keeps
  /// the moment from falling in step with any timer of its own.
  static Clock::time_point wait_for_sleeper(int round) {
    std::this_thread::sleep_for(std::chrono::microseconds(5000 + (round * 37 % 1000)));
    return Clock::now();
  }

  void woke(Clock::time_point roused) { delays_.push_back(Clock::now() - roused); }

  double median_nanoseconds() {
    std::ranges::sort(delays_);
    return std::chrono::duration<double, std::nano>(delays_[delays_.size() / 2]).count();
  }

 private:
  std::vector<Clock::duration> delays_;
};

}  // namespace bench
