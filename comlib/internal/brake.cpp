// A stopped PE counts an extra backlog, which keeps its throttled producers waiting.
#include "amulet/comlib/internal/brake.hpp"

#include <algorithm>

#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

constexpr std::uint64_t kMostRelayBacklog = std::uint64_t{2} << 20;
constexpr std::uint64_t kStopCharge = std::uint64_t{64} << 10;
constexpr Duration kBrakeCheck = std::chrono::microseconds(100);

void brake_applied(Pe& pe, const Message& /*message*/, int change) {
  pe.service<Brake>().apply(change);
}

}  // namespace

Brake::Brake(Pe& pe)
    : pe_(pe), threshold_(std::min(kMostRelayBacklog, pe.process.settings.buffer_limit / 16)) {}

std::uint64_t Brake::own_backlog() const {
  return pe_.port.backlog() - (stops_ > 0 ? kStopCharge : 0);
}

void Brake::relayed(std::span<const comlib::Parcel> parcels) {
  if (own_backlog() < threshold_) return;
  if (stopped_.empty()) pe_.scheduler.set(*this, pe_.transport.now() + kBrakeCheck);
  for (const comlib::Parcel& parcel : parcels) {
    if (!stopped_.insert(parcel.origin()).second) continue;
    post_at_once<&brake_applied>(pe_, parcel.origin(), 1);
  }
}

void Brake::ring() {
  if (own_backlog() > threshold_ / 2) {
    return pe_.scheduler.set(*this, pe_.transport.now() + kBrakeCheck);
  }
  for (const int origin : std::exchange(stopped_, {})) post<&brake_applied>(pe_, origin, {}, -1);
}

void Brake::apply(int change) {
  const bool was_stopped = stops_ > 0;
  stops_ += change;
  if (was_stopped == (stops_ > 0)) return;
  was_stopped ? pe_.port.refund(kStopCharge) : pe_.port.charge(kStopCharge);
}

}  // namespace amulet::detail
