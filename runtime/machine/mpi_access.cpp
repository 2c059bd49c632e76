// The lock around MPI, and the program's own communicator.
#include "amulet/runtime/machine/mpi_access.hpp"

#include <thread>

#include "amulet/runtime/machine/mpi_job.hpp"
#include "amulet/runtime/machine/mpi_wire.hpp"

namespace amulet::detail {

MpiAccess::MpiAccess(const MpiJob* job, MpiWire* wire) : job_(job), wire_(wire) {}

MpiAccess::~MpiAccess() = default;

bool MpiAccess::try_lock() {
  return wire_ != nullptr ? wire_->try_lock() : without_wire_.try_lock();
}

void MpiAccess::lock() {
  while (!try_lock()) std::this_thread::yield();
}

void MpiAccess::unlock() { wire_ != nullptr ? wire_->unlock() : without_wire_.unlock(); }

bool MpiAccess::lend(bool willing, const std::function<void(std::int64_t)>& use) {
  const std::lock_guard locked(*this);
  if (!(job_ != nullptr ? job_->all().all_agree(willing) : willing)) return false;
  if (!programs_) {
    if (job_ == nullptr) start_mpi_alone();
    programs_ =
        std::make_unique<Communicator>(job_ != nullptr ? job_->all().handle() : MPI_COMM_SELF);
    // Libraries expect what MPI_COMM_WORLD starts with.
    check_mpi(MPI_Comm_set_errhandler(programs_->handle(), MPI_ERRORS_ARE_FATAL),
              "MPI_Comm_set_errhandler");
  }
  use(MPI_Comm_c2f(programs_->handle()));
  return true;
}

}  // namespace amulet::detail
