// What a PE keeps for one other PE that it talks to: a ring or a bundle, and what waits for room.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>

#include "amulet/runtime/machine/lane.hpp"
#include "amulet/runtime/machine/ring.hpp"
#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

/// The lane points into `bundle` if one is open, and otherwise into the ring, if there is one.
struct Peer : Lane {
  SharedBytes bundle;
  std::optional<RingWriter> ring;
  std::list<Packet> spilled;     ///< Bundles of records that wait for room in the ring.
  std::size_t spill_offset = 0;  ///< How much of the first has gone.
  std::list<Packet> waiting;     ///< Packets that wait for credit.
  std::uint64_t unacknowledged = 0;
  std::uint64_t credit_due = 0;
  std::uint32_t bundles_opened = 0;
  bool fills_bundles = false;  ///< Its last one was large, so the next starts at full size.
  bool listed_open = false;
  bool listed_blocked = false;
};

}  // namespace amulet::detail
