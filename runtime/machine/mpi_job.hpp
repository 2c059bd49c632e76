// This process's membership of a job of MPI processes that agree on how to run.
#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "amulet/runtime/machine/communicator.hpp"
#include "amulet/runtime/machine/machine.hpp"

namespace amulet::detail {

/// Whether the progress thread may call MPI while a PE is in a method. A program that started MPI
/// itself may be calling it there too, so that takes MPI_THREAD_MULTIPLE.
bool mpi_takes_any_thread();

/// For a process that is the whole job: starts MPI, unless it is running. Throws Error if the
/// calling thread may not use it.
void start_mpi_alone();

class MpiJob {
 public:
  /// Collective. Null if this process is the whole job. Starts MPI if need be, until the process
  /// exits. Throws Error on every process if they differ in program or options.
  static std::unique_ptr<MpiJob> join(const MachineOptions& options);
  explicit MpiJob(MPI_Comm parent);

  const Communicator& all() const { return all_; }
  const Communicator& host() const { return host_; }
  /// Hosts are numbered from 0, in the order of their lowest ranks.
  const std::vector<int>& host_of_process() const { return host_of_process_; }

  /// Collective. The moment that process 0 takes as time zero, on this host's clock.
  std::chrono::steady_clock::time_point agree_on_epoch() const;

 private:
  /// Keeps MPI from being finalized by an exit() in mid-job, which would wait for the others.
  struct InUse {
    InUse();
    InUse(const InUse&) = delete;
    InUse& operator=(const InUse&) = delete;
    ~InUse();
  };

  InUse in_use_;
  Communicator all_;
  Communicator host_;
  std::vector<int> host_of_process_;
  std::vector<int> first_process_of_host_;
};

}  // namespace amulet::detail
