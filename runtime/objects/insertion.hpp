// Makes one element, wherever its index belongs.
#pragma once

#include "amulet/runtime/objects/collection.hpp"
#include "amulet/runtime/scheduler/reply.hpp"

namespace amulet::detail {

struct Birth {
  static constexpr int kAnyPe = -1;

  Standing standing;  ///< Already booked with the collectives layer.
  Reply reply;        ///< None for a bound array's first member, sent from its home.
  int pe = kAnyPe;    ///< Where to found the site, if there is none yet.
  HandlerId constructor = 0;
};

/// An insert is routed like a message, so it meets the element if the index is live.
void send_insertion(Collection& collection, const Key& key, const Birth& birth, int priority,
                    const Body& arguments);

}  // namespace amulet::detail
