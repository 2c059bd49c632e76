// Lets a PE sleep so that any thread of its process can wake it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

class alignas(64) Bell {
 public:
  /// Ends the present nap, or else forestalls the next.
  void ring() {
    {
      const std::lock_guard lock(mutex_);
      rung_ = true;
      has_sleeper_.store(false, std::memory_order_relaxed);
    }
    wake_.notify_one();
  }

  /// A hint, which costs one load.
  bool has_sleeper() const { return has_sleeper_.load(std::memory_order_relaxed); }

  /// Returns whether the bell rang during the nap.
  bool nap(Duration length) {
    std::unique_lock lock(mutex_);
    if (std::exchange(rung_, false)) return false;
    has_sleeper_.store(true, std::memory_order_relaxed);
    wake_.wait_for(lock, length, [this] { return rung_; });
    has_sleeper_.store(false, std::memory_order_relaxed);
    return std::exchange(rung_, false);
  }

 private:
  std::mutex mutex_;
  std::condition_variable wake_;
  bool rung_ = false;
  std::atomic<bool> has_sleeper_{false};
};

}  // namespace amulet::detail
