// Fits waits for real threads into a simulation's time.
#pragma once

#include <chrono>
#include <memory>

#include "amulet/runtime/process/inlet.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// An offload's result comes at a set modelled time, when the simulation stands still for it, so
/// that a run repeats. A function that takes very long may be waiting for a PE, so the simulation
/// then goes on, and stands still again later.
class ModelledOffload final : Alarm {
 public:
  /// It passes the result on to `pes_own`.
  ModelledOffload(Pe& pe, Inlet& pes_own);
  ~ModelledOffload();

  /// For the helper thread.
  const std::shared_ptr<Inlet>& inlet() const { return inlet_; }

 private:
  void ring() override;

  Pe& pe_;
  Inlet& pes_own_;
  const std::shared_ptr<Inlet> inlet_ = std::make_shared<Inlet>(nullptr);
  Duration delay_ = std::chrono::milliseconds(1);
  Duration patience_ = std::chrono::seconds(1);  ///< Real time in which no offload ends.
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
};

/// Wakes a simulated PE ever more rarely while it waits for predicates or for users' threads. Those
/// run in real time, so it slows the simulation to let some pass.
class ModelledPolling final : Alarm {
 public:
  ModelledPolling(Pe& pe, Inlet& inlet) : pe_(pe), inlet_(inlet) {}
  ~ModelledPolling() { pe_.scheduler.cancel(*this); }

  void add();
  void remove();

 private:
  void ring() override;

  Pe& pe_;
  Inlet& inlet_;
  std::size_t count_ = 0;
  Duration began_{};                                 ///< When the newest wait did.
  std::chrono::steady_clock::time_point real_time_;  ///< The earliest for the next poll.
};

}  // namespace amulet::detail
