// The one thread of a process that acts for PEs while they are inside long methods.
#pragma once

#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>

#include "amulet/runtime/machine/machine.hpp"

namespace amulet::detail {

class MpiWire;

/// It sleeps, and wakes every few milliseconds to call each worker's `tick`. While any is stuck it
/// also polls `wire`, if there is one. It runs for as long as this object lives.
class ProgressThread {
 public:
  ProgressThread(std::span<Worker* const> workers, MpiWire* wire);
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread();

 private:
  void run();
  bool poll_wire();

  std::span<Worker* const> workers_;
  MpiWire* wire_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace amulet::detail
