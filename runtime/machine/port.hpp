// A PE's way out to other PEs: it bundles records, spills what does not fit, and keeps a window of
// unacknowledged bytes for each peer.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "amulet/runtime/machine/peer.hpp"
#include "amulet/runtime/machine/topology.hpp"
#include "amulet/runtime/machine/tracepoint.hpp"

namespace amulet::detail {

/// It refuses nothing: the Outbox above it keeps the limits. All calls are for the PE's own thread,
/// but for `push_out`. Writing a record into a lane takes no lock, and everything else does.
class Port {
 public:
  /// `own` is the lane of this PE's messages to itself, which `lane_to` gives out like any other.
  Port(Lane& own, const Topology& topology, Transport& transport);

  const RecentLanes& recent_lanes() const { return recent_; }

  Lane& lane_to(int pe) {
    Lane& lane = recent_.of(pe);
    return lane.peer == pe ? lane : find_lane(pe);
  }

  /// Points another PE's lane at room for a record of `size` bytes, at most `lane.largest`.
  void make_room(Lane& lane, std::size_t size);

  /// Whether an urgent message to another PE should go by `send_apart`, and not through its lane.
  static bool can_be_overtaken(const Lane& lane) {
    return static_cast<const Peer&>(lane).can_be_overtaken.load(std::memory_order_relaxed);
  }

  /// Sends a packet of its own to another PE, sharing the body's memory where it can. It leaves
  /// the lanes alone. An urgent message passes the packets that wait, within a second window.
  void send_apart(int pe, const Message& message);
  /// The same, past everything that waits and outside any window.
  void send_at_once(int pe, const Message& message);
  /// Between these two, `send_apart` keeps its packets here.
  void withhold() { withholding_ = true; }
  void send_withheld();

  bool has_open_bundles() const { return !open_.empty(); }
  void flush();
  /// Moves on whatever waits for room in a ring. Returns whether anything moved.
  bool push_spilled() { return !blocked_.empty() && retry_blocked(); }
  /// For the progress thread, while the PE is in a long method: sends all that has been committed
  /// and can leave. Returns whether anything did.
  bool push_out();

  /// This PE has finished with a packet from `pe`. Now and then that returns credit.
  void acknowledge(const Packet& packet);
  void take_credit(int pe, std::int64_t credit);

  /// The bytes that have ever had to wait here, and those of them that have left.
  std::uint64_t ever_queued() const { return ever_queued_.load(std::memory_order_relaxed); }
  std::uint64_t ever_drained() const { return ever_drained_.load(std::memory_order_acquire); }
  std::uint64_t backlog() const {
    const std::uint64_t drained = ever_drained();
    return ever_queued() - drained;
  }

  /// From now on, packets are dropped.
  void close() { closed_ = true; }
  bool closed() const { return closed_; }

  void trace(const Tracepoint& point) const {
    if (tracer != nullptr) [[unlikely]] {
      tracer->trace(point);
    }
  }

  Tracer* tracer = nullptr;

 private:
  struct Withheld {
    int pe;
    Packet packet;
    bool urgent;
  };

  Lane& find_lane(int pe);
  bool retry_blocked();

  // These need the mutex.
  Peer& peer(int pe);
  void claim_ring(Peer& peer);
  void open_bundle(Peer& peer, std::size_t size);
  void close_bundle(Peer& peer);
  bool send_committed(Peer& peer);
  void send_records(Peer& peer, SharedBytes bundle);
  void flush_oldest();
  void transmit(Peer& peer, Packet packet, bool urgent = false);
  void hand_over(Peer& peer, Packet packet);
  bool unspill(Peer& peer);
  void review(Peer& peer) const;

  RecentLanes recent_;
  Lane& own_;
  const Topology& topology_;
  Transport& transport_;
  const std::int64_t window_;
  std::vector<Withheld> withheld_;
  bool withholding_ = false;
  bool closed_ = false;

  std::mutex mutex_;
  std::unordered_map<int, std::unique_ptr<Peer>> peers_;
  // Only the PE's thread changes these two, so it may read them without the mutex.
  std::deque<Peer*> open_;      ///< Peers that may have a bundle for the transport, oldest first.
  std::vector<Peer*> blocked_;  ///< Peers whose ring is full.
  std::atomic<std::uint64_t> ever_queued_{0};
  std::atomic<std::uint64_t> ever_drained_{0};
  bool on_progress_thread_ = false;
  std::vector<Tracepoint> untraced_;  ///< Its packets, for the PE's thread to tell the tracer.
};

}  // namespace amulet::detail
