// Speaks for a job that has had an error, and cannot end because a PE is stuck in a method.
#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>
#include <thread>

namespace amulet::detail {

enum class IfStuck : bool {
  wait,  ///< The job is part of a larger program.
  exit,
};

/// One for each process. It has a thread only from the first error until `stop`.
class Watchdog {
 public:
  explicit Watchdog(IfStuck if_stuck) : if_stuck_(if_stuck) {}
  ~Watchdog() { stop(); }

  /// Returns false unless this is the process's first error. Any PE may call it.
  bool start(const std::string& error, std::set<int> awaited);
  /// The PEs that it names as stuck.
  void await(std::set<int> pes);
  void answered(int pe);
  /// Every PE has left, so only an offload can be stuck.
  void await_offloads();

  /// Called once no PE is running. Returns the error if it has been printed, and else nothing.
  std::string stop();

 private:
  void run();

  const IfStuck if_stuck_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::string error_;
  std::set<int> awaited_;
  bool awaits_offloads_ = false;
  bool printed_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace amulet::detail
