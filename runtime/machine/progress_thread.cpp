// The progress thread's loop.
#include "amulet/runtime/machine/progress_thread.hpp"

#include <pthread.h>

#include "amulet/runtime/machine/buffer_pool.hpp"
#include "amulet/runtime/machine/mpi_wire.hpp"
#include "amulet/runtime/machine/threads.hpp"

namespace amulet::detail {
namespace {

/// Waking costs several microseconds, so this keeps the thread under 1% of a core.
constexpr Duration kTickPeriod = std::chrono::milliseconds(3);
/// While it finds bytes to move, as a ring's reader makes room, it comes back sooner.
constexpr Duration kBusyTickPeriod = std::chrono::microseconds(200);
/// A poll of MPI that takes this long has been copying.
constexpr Duration kFruitfulPoll = std::chrono::microseconds(40);

}  // namespace

ProgressThread::ProgressThread(std::span<Worker* const> workers, MpiWire* wire)
    : workers_(workers), wire_(wire), thread_(start_helper_thread([this] { run(); })) {}

ProgressThread::~ProgressThread() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void ProgressThread::run() {
  ::pthread_setname_np(::pthread_self(), "amulet-progress");
  std::unique_lock lock(mutex_);
  for (bool moved = false;
       !wake_.wait_for(lock, moved ? kBusyTickPeriod : kTickPeriod, [&] { return stopping_; });) {
    Worker::Tick most = Worker::Tick::stepping;
    for (Worker* worker : workers_) most = std::max(most, worker->tick());
    moved = most == Worker::Tick::pushed;
    if (most == Worker::Tick::stepping) continue;
    if (wire_ != nullptr) moved = poll_wire() || moved;
    collect_buffers();
  }
}

/// Returns whether a transfer seems to be moving. MPI does not say, but the time tells.
bool ProgressThread::poll_wire() {
  const auto start = std::chrono::steady_clock::now();
  wire_->poll();
  return wire_->in_transfer() && std::chrono::steady_clock::now() - start > kFruitfulPoll;
}

}  // namespace amulet::detail
