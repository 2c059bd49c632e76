// Takes packets and new rings from the transport, and lets go of the packets that have been read.
#include "amulet/runtime/machine/intake.hpp"

namespace amulet::detail {

/// Returns whether a packet came. Credit is passed to the port at once, and not kept.
bool Intake::receive() {
  while (const std::optional<RingSpace> space = transport_.accept_ring()) {
    rings_.emplace_back(*space);
  }
  if (!transport_.receive(incoming_)) return false;
  Packet packet = std::move(incoming_);
  if (packet.bundle.size() < kBundlePrefix) record::reject(0, 0, packet.from);
  port_.trace({Tracepoint::Kind::unbundle, packet.from, packet.size()});
  const std::byte* first = packet.bundle.data() + kBundlePrefix;
  if (packet.bundle.size() == kBundlePrefix + record::kHeaderBytes &&
      record::handler_in(record::word_at(first).load()) == record::kCredit) {
    port_.take_credit(packet.from, static_cast<std::int64_t>(record::target_at(first)));
    port_.acknowledge(packet);
  } else {
    packets_.push_back({std::move(packet)});
  }
  return true;
}

bool Intake::receive_all() {
  bool any = false;
  // After a packet, a transport may put its next poll off by one call.
  for (bool again = true; std::exchange(again, false);) {
    while (receive()) again = any = true;
  }
  return any;
}

void Intake::retire(std::size_t position) {
  port_.acknowledge(packets_[position].packet);
  if (position == 0) {
    packets_.pop_front();
  } else {
    packets_.erase(packets_.begin() + static_cast<std::ptrdiff_t>(position));
  }
  if (position < packets_looked_at_) --packets_looked_at_;
}

}  // namespace amulet::detail
