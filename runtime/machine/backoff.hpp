// Gives up the core by degrees during a wait: first by yielding, then by ever longer sleeps.
#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

/// For each turn of a spin.
inline void relax_cpu() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Gives others a turn on the CPU between polls, unless they have had one since the last call. Open
/// MPI yields in an empty poll if the host is oversubscribed, and each needless turn delays a
/// message.
class CpuTurns {
 public:
  void give_one() {
    const long before = std::exchange(switches_, count_switches());
    if (switches_ != before) return;
    std::this_thread::yield();
    switches_ = count_switches();
  }

 private:
  static long count_switches() {
    rusage usage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
  }

  long switches_ = -1;
};

/// Made when a wait begins.
class Backoff {
 public:
  Duration waited() const { return std::chrono::steady_clock::now() - start_; }

  /// How long to sleep now, within `limit`. Zero means only to yield.
  Duration next_nap(Duration limit = Duration::max()) const {
    const Duration so_far = waited();
    const Duration nap = std::min({so_far / 32, kLongestNap, limit - kTimerSlack});
    return so_far < kAwake ? Duration::zero() : std::max(nap, Duration::zero());
  }

  void wait() const {
    const Duration nap = next_nap();
    nap == Duration::zero() ? std::this_thread::yield() : std::this_thread::sleep_for(nap);
  }

 private:
  static constexpr Duration kAwake = std::chrono::milliseconds(2);
  static constexpr Duration kLongestNap = std::chrono::milliseconds(1);
  /// By about this much the kernel may overshoot a sleep.
  static constexpr Duration kTimerSlack = std::chrono::microseconds(100);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace amulet::detail
