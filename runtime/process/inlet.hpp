// Takes results from any thread to one PE.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "amulet/runtime/machine/transport.hpp"
#include "amulet/runtime/process/errand.hpp"

namespace amulet::detail {

/// It may outlive its PE, and then drops what it is given.
class Inlet {
 public:
  using Arrivals = std::vector<std::pair<std::uint64_t, std::unique_ptr<Arrival>>>;

  /// Each arrival wakes the PE of `transport`, if there is one.
  explicit Inlet(Transport* transport) : transport_(transport) {}

  void post(std::uint64_t token, std::unique_ptr<Arrival> arrival) {
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    arrivals_.emplace_back(token, std::move(arrival));
    has_news_.store(true);
    if (transport_ != nullptr) transport_->wake();
    posted_.notify_one();
  }

  bool has_news() const { return has_news_.load(); }

  /// Blocks the caller, which a simulation needs to. Returns whether there is news.
  bool wait_until(std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    return posted_.wait_until(lock, deadline, [this] { return has_news(); });
  }

  Arrivals take() {
    const std::lock_guard lock(mutex_);
    has_news_.store(false);
    return std::exchange(arrivals_, {});
  }

  void close() {
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
    }
    take();
  }

 private:
  Transport* transport_;
  std::mutex mutex_;
  std::condition_variable posted_;
  Arrivals arrivals_;
  std::atomic<bool> has_news_{false};
  bool closed_ = false;
};

}  // namespace amulet::detail
