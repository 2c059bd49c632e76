// Lets the program call MPI in the middle of a job, while the runtime keeps out of it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace amulet::detail {

class Communicator;
class MpiJob;
class MpiWire;

/// One for each machine. While a thread holds the lock, no other thread of the runtime is in MPI.
class MpiAccess {
 public:
  /// Both are null if this process is the whole job.
  MpiAccess(const MpiJob* job, MpiWire* wire);
  ~MpiAccess();

  bool try_lock();
  void lock();
  void unlock();

  /// Collective, from one thread of each process. If all are `willing`, it calls `use` under the
  /// lock, with the program's communicator as MPI_Comm_c2f gives it. Returns whether they were.
  bool lend(bool willing, const std::function<void(std::int64_t)>& use);

 private:
  const MpiJob* job_;
  MpiWire* wire_;
  std::mutex without_wire_;
  std::unique_ptr<Communicator> programs_;  ///< Made at first use, and kept until the job ends.
};

}  // namespace amulet::detail
