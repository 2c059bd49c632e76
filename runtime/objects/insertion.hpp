// Makes one element, wherever its index belongs.
#pragma once

#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

struct Insertion {
  static constexpr int kAnyPe = -1;

  CollectivePosition position;  ///< Already booked with the collectives layer.
  Reply reply;                  ///< None for a bound array's first member, sent from its home.
  int pe = kAnyPe;              ///< Where to found the site, if there is none yet.
  HandlerId constructor = 0;
  std::uint32_t generation = 0;  ///< Of its Lineage.
  Ticket ticket{};
};

/// An insert is routed like a message, so it meets the element if the index is live.
void send_insertion(Collection& collection, const Key& key, const Insertion& insertion,
                    int priority, const Body& arguments);

/// The same for many keys. It sends a few tens of kilobytes at a time, each once the last has left.
/// The collection cannot end meanwhile, since the new members are booked.
void send_insertions(Collection& collection, std::vector<Key> keys, const Insertion& insertion,
                     int priority, const Body& arguments);

}  // namespace amulet::detail
