// A PE's way in and out: it bundles records, spills what does not fit, and keeps a window a peer.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "amulet/runtime/machine/lane.hpp"
#include "amulet/runtime/machine/local_queue.hpp"
#include "amulet/runtime/machine/ring.hpp"
#include "amulet/runtime/machine/topology.hpp"
#include "amulet/runtime/machine/tracepoint.hpp"
#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

struct Peer;

class Port {
 public:
  /// Longer records go inline only through a ring to another process, where they must be copied.
  static constexpr std::size_t kInlineBytes = std::size_t{8} * 1024;

  Port(int pe, const Topology& topology, Transport& transport, std::uint64_t buffer_limit);
  ~Port();

  /// The lane to `pe` if it has been used lately, and else another.
  Lane& recent_lane(int pe) { return *recent_[static_cast<unsigned>(pe) % recent_.size()]; }
  Lane& lane_to(int pe) {
    Lane& lane = recent_lane(pe);
    return lane.peer == pe ? lane : find_lane(pe);
  }
  /// Room for a record of at most `lane.largest` bytes. Throws past the buffer limit.
  std::byte* reserve(Lane& lane, std::size_t size) {
    if (!lane.fits(size)) [[unlikely]] {
      make_room(lane, size);
    }
    return lane.cursor;
  }
  /// Whether `message` can go in `lane`. If not, it needs `send_apart`.
  static bool goes_inline(const Lane& lane, const Message& message) {
    return message.body.parts.empty() &&
           record::body_offset(message) + message.body.bytes.size() <= lane.largest;
  }
  void send_inline(Lane& lane, const Message& message);
  /// Sends a packet of its own to another PE, sharing the body's memory where it can.
  void send_apart(int pe, const Message& message);
  /// The same, past everything that waits and outside the window.
  void send_at_once(int pe, const Message& message);
  /// Between these two, `send_apart` keeps its packets here.
  void withhold() { withholding_ = true; }
  void send_withheld();

  bool has_open_bundles() const { return !open_.empty(); }
  void flush();
  /// Moves on whatever waits for room in a ring. Returns whether anything moved.
  bool push_spilled() { return !blocked_.empty() && retry_blocked(); }
  /// For the end of the job, whose own messages must get through.
  void lift_limit() { buffer_limit_ = UINT64_MAX; }
  /// From now on, packets are dropped.
  void close() { closed_ = true; }
  bool closed() const { return closed_; }

  /// Calls `accept` with a bounded batch of each ring's records. Returns whether there were any.
  template <class Accept>
  bool poll_rings(int most, Accept&& accept) {
    int count = 0;
    for (RingReader& reader : readers_) count += reader.read(most, accept);
    return count != 0;
  }
  /// Calls `accept` with the records of one packet. Returns whether there was one.
  template <class Accept>
  bool poll_transport(Accept&& accept) {
    if (!receive()) return false;
    const Packet packet = std::move(arrived_);
    record::unbundle(packet.bundle.bytes().subspan(kBundlePrefix), packet.from, packet.parts,
                     [&](const record::Unread& record) {
                       if (record::handler_in(record.word) != kCreditHandler) return accept(record);
                       take_credit(record);
                     });
    return true;
  }

  LocalQueue& local() { return local_; }

  /// Bytes that this PE holds and that will leave without the program's help.
  std::uint64_t backlog() const { return queued_bytes_ + local_.backlog() + pending_bytes_; }
  /// Counts memory that higher layers hold for messages. Throws past the buffer limit.
  void charge(std::uint64_t bytes) {
    pending_bytes_ += bytes;
    charged_since_pressed_ += bytes;
    if (charged_since_pressed_ >= kStretch) press();
  }
  void refund(std::uint64_t bytes) { pending_bytes_ -= bytes; }
  /// The same for messages that wait for the program, which therefore are no backlog.
  void charge_held(std::uint64_t bytes);
  void refund_held(std::uint64_t bytes) { held_bytes_ -= bytes; }

  /// The most that waiting messages have held, sampled at every few tens of kilobytes.
  std::uint64_t high_water() const { return high_water_; }

  void trace(const Tracepoint& point) const {
    if (tracer != nullptr) [[unlikely]] {
      tracer->trace(point);
    }
  }
  Tracer* tracer = nullptr;

  /// Set whenever some tens of kilobytes have been sent; cleared by whoever throttles.
  bool pressed = false;

  static constexpr HandlerId kCreditHandler = 0xffff;

 private:
  /// A sender comes back for more of a ring, and so notices pressure, after this much.
  static constexpr std::size_t kStretch = std::size_t{32} * 1024;

  Lane& find_lane(int pe);
  Peer& peer(int pe);
  void make_room(Lane& lane, std::size_t size);
  void claim_ring(Peer& peer);
  void open_bundle(Peer& peer, std::size_t size);
  void close_bundle(Peer& peer);
  void flush_oldest();
  void transmit(Peer& peer, Packet packet);
  void hand_over(Peer& peer, Packet packet);
  bool retry_blocked();
  bool unspill(Peer& peer);
  bool receive();
  void take_credit(const Message& message);
  void press();
  void check_limit();

  std::array<Lane*, 128> recent_{};
  LocalQueue local_;
  std::vector<RingReader> readers_;
  const Topology& topology_;
  Transport& transport_;
  std::unordered_map<int, std::unique_ptr<Peer>> peers_;
  std::deque<Peer*> open_;      ///< Peers that may have a bundle for the transport, oldest first.
  std::vector<Peer*> blocked_;  ///< Peers whose ring is full.
  std::vector<std::pair<Peer*, Packet>> withheld_;
  Packet arrived_;
  std::uint64_t window_;
  std::uint64_t buffer_limit_;
  std::uint64_t queued_bytes_ = 0;
  std::uint64_t pending_bytes_ = 0;
  std::uint64_t held_bytes_ = 0;
  std::uint64_t high_water_ = 0;
  std::uint64_t charged_since_pressed_ = 0;
  bool closed_ = false;
  bool withholding_ = false;
};

}  // namespace amulet::detail
