// Builds a PE and takes it down.
#include "amulet/runtime/scheduler/pe.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <utility>

#include "amulet/pup/error.hpp"

namespace amulet::detail {

std::size_t new_service_slot() {
  static constinit std::size_t used = 0;
  if (used == Pe::kMostServices) std::abort();
  return used++;
}

Pe::Pe(int rank, Process& process, Transport& transport)
    : rank(rank),
      num_pes(process.topology.num_pes()),
      process(process),
      transport(transport),
      outbox(*this),
      scheduler(*this) {}

Pe::~Pe() {
  current_pe = this;
  port.close();
  scheduler.halt();
  scheduler.abandon_work();
  outbox.abandon_bursts();
  each_service([](Service& service) { service.close(); });
  for (; !order_.empty(); order_.pop_back()) {
    for (std::unique_ptr<Service>& service : services_) {
      if (service.get() == order_.back()) service.reset();
    }
  }
  current_pe = nullptr;
}

void Pe::each_service(const std::function<void(Service&)>& visit) {
  // A visit may add a service.
  for (std::size_t i = 0; i < order_.size(); ++i) visit(*order_[i]);
}

void reject_outside_job() {
  throw Error(
      "this thread is running no PE; call Amulet from the task given to amulet::run or "
      "run_each, or from an object's methods");
}

void check_pe(int pe, std::string_view role) {
  const int count = this_pe().num_pes;
  if (pe >= 0 && pe < count) return;
  throw Error(fmt::format("{} names PE {}, but the job has PEs 0 to {}", role, pe, count - 1));
}

}  // namespace amulet::detail
