// The alarms that stand for real threads in a simulation.
#include "amulet/runtime/process/modelled_waits.hpp"

#include <algorithm>

#include "amulet/pup/warning.hpp"
#include "amulet/runtime/process/helper_threads.hpp"

namespace amulet::detail {

ModelledOffload::ModelledOffload(Pe& pe, Inlet& pes_own) : pe_(pe), pes_own_(pes_own) {
  pe.scheduler.set(*this, pe.transport.now() + delay_);
}

ModelledOffload::~ModelledOffload() { pe_.scheduler.cancel(*this); }

void ModelledOffload::ring() {
  while (!inlet_->wait_until(since_ + patience_)) {
    const auto last_end = pe_.process.helpers->last_end();
    if (last_end > since_) {
      since_ = last_end;
      continue;
    }
    warn_once(
        "an offload has not ended in a second, so the simulation goes on beside it, and may not "
        "repeat exactly");
    since_ = std::chrono::steady_clock::now();
    patience_ *= 2;
    delay_ = std::min<Duration>(32 * delay_, std::chrono::seconds(1));
    return pe_.scheduler.set(*this, pe_.transport.now() + delay_);
  }
  for (auto& [token, arrival] : inlet_->take()) pes_own_.post(token, std::move(arrival));
}

void ModelledPolling::add() {
  ++count_;
  began_ = pe_.transport.now();
  real_time_ = std::chrono::steady_clock::now();
  pe_.scheduler.set(*this, began_ + std::chrono::microseconds(1));
}

void ModelledPolling::remove() {
  if (--count_ == 0) pe_.scheduler.cancel(*this);
}

void ModelledPolling::ring() {
  using namespace std::chrono_literals;
  const Duration now = pe_.transport.now();
  const auto interval = std::clamp<Duration>((now - began_) / 4, 1us, 1min);
  if (interval > 100us) inlet_.wait_until(real_time_ += std::min<Duration>(interval, 50ms));
  pe_.scheduler.set(*this, now + interval);
}

}  // namespace amulet::detail
