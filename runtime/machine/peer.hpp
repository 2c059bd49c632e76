// What a PE keeps for one other PE that it talks to: a ring or a bundle, and what waits for room.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <optional>

#include "amulet/runtime/machine/lane.hpp"
#include "amulet/runtime/machine/ring.hpp"
#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

/// The lane points into `bundle` if one is open, and otherwise into the ring, if there is one. Only
/// the PE's own thread uses the lane; the port's mutex guards the rest.
struct Peer : Lane {
  /// A packet that waits for credit. If the progress thread has sent it ahead, only the weight is
  /// left, so that it still counts as backlog until its turn would have come.
  struct Waiting {
    Packet packet;
    std::int64_t weight;
  };

  SharedBytes bundle;
  std::size_t sent_ahead = 0;  ///< The bytes of its records that the progress thread has sent.
  std::optional<RingWriter> ring;
  std::list<Packet> spilled;     ///< Bundles of records that wait for room in the ring.
  std::size_t spill_offset = 0;  ///< How much of the first has gone.
  std::list<Waiting> waiting;
  std::int64_t unacknowledged = 0;
  std::int64_t credit_due = 0;
  std::uint32_t bundles_opened = 0;
  /// Whether the lane is held up, and an urgent message could pass it as a packet of its own.
  std::atomic<bool> can_be_overtaken{false};
  bool fills_bundles = false;  ///< Its last one was large, so the next starts at full size.
  bool listed_open = false;
  bool listed_blocked = false;
};

}  // namespace amulet::detail
