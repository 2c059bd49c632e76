// A PE's way in from other PEs: the records in its rings, and in the packets that have come.
#pragma once

#include <deque>
#include <vector>

#include "amulet/runtime/machine/port.hpp"

namespace amulet::detail {

/// Records are read in the order sent and where they lie, and only then is their room or credit
/// given back, which is what slows a sender down. `look_ahead` finds those that cannot wait.
///
/// `accept(record)` returns whether to go on. `prepare(memory)` is first shown the records to come.
class Intake {
 public:
  Intake(Port& port, Transport& transport) : port_(port), transport_(transport) {}

  /// Reads up to `most` records of each ring. Returns whether there were any.
  template <class Prepare, class Accept>
  bool read_rings(int most, Prepare&& prepare, Accept&& accept) {
    int count = 0;
    bool go_on = true;
    // The next call starts after the ring that ended this one, so that each gets its turn.
    for (std::size_t left = rings_.size(); left > 0 && go_on; --left) {
      if (++turn_ >= rings_.size()) turn_ = 0;
      RingReader& ring = rings_[turn_];
      if (ring.is_empty()) continue;
      prepare(ring.unread());
      count += ring.read(most, [&](const record::Unread& record) __attribute__((always_inline)) {
        return go_on = accept(record);
      });
    }
    return count != 0;
  }

  /// Whether a packet is here already, so that `read_packet` would not poll the transport.
  bool holds_packet() const { return !packets_.empty(); }

  /// Reads the oldest packet, in batches of `most` records. Returns whether there was one.
  template <class Prepare, class Accept>
  bool read_packet(int most, Prepare&& prepare, Accept&& accept) {
    if (packets_.empty() && !receive()) return false;
    if (packets_.empty()) return true;  // It was credit.
    Arrived& oldest = packets_.front();
    const Bytes bundle = oldest.packet.bundle.bytes();
    for (bool go_on = true; go_on && oldest.read < bundle.size();) {
      prepare(bundle.subspan(oldest.read));
      for (int left = most; go_on && left > 0 && oldest.read < bundle.size(); --left) {
        go_on = accept(step_over(oldest.packet, oldest.read));
      }
    }
    if (oldest.read >= bundle.size()) retire(0);
    return true;
  }

  /// Takes in all the packets that the transport has. Returns whether there were any.
  bool receive_all();

  /// Offers `judge` each record that waits here and has not been offered before. It returns a
  /// record::Verdict.
  template <class Judge>
  void look_ahead(Judge&& judge) {
    using record::Verdict;
    for (RingReader& ring : rings_) {
      if (!ring.look_ahead(judge)) return;
    }
    Verdict verdict = Verdict::leave;
    while (packets_looked_at_ < packets_.size() && verdict != Verdict::taken_last) {
      Arrived& each = packets_[packets_looked_at_];
      const std::size_t end = each.packet.bundle.size();
      each.looked_until = std::max(each.looked_until, each.read);
      while (each.looked_until < end && verdict != Verdict::taken_last) {
        const bool is_first = each.looked_until == each.read;
        const record::Unread next = step_over(each.packet, each.looked_until);
        verdict = judge(next);
        if (verdict == Verdict::leave) continue;
        next.mark_taken();
        if (is_first) each.read = each.looked_until;
      }
      if (each.read >= end) {
        retire(packets_looked_at_);
      } else if (each.looked_until >= end) {
        ++packets_looked_at_;
      }
    }
  }

 private:
  struct Arrived {
    Packet packet;
    // Offsets in its bundle.
    std::size_t read = kBundlePrefix;
    std::size_t looked_until = kBundlePrefix;
  };

  /// The record at `offset`, which it moves on. A malformed one throws, and ends the packet.
  [[gnu::always_inline]] static record::Unread step_over(const Packet& packet,
                                                         std::size_t& offset) {
    const std::byte* in = packet.bundle.data() + offset;
    const std::size_t available = packet.bundle.size() - offset;
    std::uint64_t word = 0;
    if (available >= record::kHeaderBytes) std::memcpy(&word, in, sizeof word);
    const std::size_t size = record::size_of(word);
    if (size < record::kHeaderBytes || size > available) [[unlikely]] {
      offset += available;
      record::reject(word, available, packet.from);
    }
    offset += record::padded(size);
    return {in, word, available, packet.from, &packet.parts};
  }

  bool receive();
  void retire(std::size_t position);

  Port& port_;
  Transport& transport_;
  std::vector<RingReader> rings_;
  std::size_t turn_ = 0;
  std::deque<Arrived> packets_;
  std::size_t packets_looked_at_ = 0;  ///< The first so many have been offered whole.
  Packet incoming_;
};

}  // namespace amulet::detail
