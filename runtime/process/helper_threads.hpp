// The few threads of a process that run offloaded functions.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include "amulet/runtime/machine/placement.hpp"
#include "amulet/runtime/machine/threads.hpp"
#include "amulet/runtime/process/errand.hpp"

namespace amulet::detail {

struct Process;

/// A thread is made when an errand finds none free. Past the limit, errands wait in order.
class HelperThreads {
 public:
  HelperThreads(int pes_per_process, const CpuSet& cpus);
  ~HelperThreads() { stop(); }

  /// Runs `errand`, and posts it to `address`. Throws Error if there is no thread and none starts.
  void submit(std::unique_ptr<Errand> errand, ReturnAddress address, const Process& process);
  /// When an errand last ended.
  std::chrono::steady_clock::time_point last_end();
  /// Waits for the errands that are running, and drops the rest.
  void stop();

 private:
  struct Queued {
    std::unique_ptr<Errand> errand;
    ReturnAddress address;
    const Process* process;
  };

  void serve();

  const std::size_t most_;
  const CpuSet cpus_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Queued> queue_;
  std::deque<PeThread> threads_;
  std::size_t unfinished_ = 0;  ///< Errands that wait or run.
  std::chrono::steady_clock::time_point last_end_;
  bool stopping_ = false;
};

}  // namespace amulet::detail
