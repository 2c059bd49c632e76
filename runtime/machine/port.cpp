// The slow paths of a port: finding room, closing bundles, and flow control.
#include "amulet/runtime/machine/port.hpp"

#include <algorithm>
#include <climits>
#include <cstring>

#include "amulet/runtime/machine/invariant.hpp"

namespace amulet::detail {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kFirstBundleBytes = 512;
constexpr std::size_t kBundleGrowth = 8;
constexpr std::size_t kMostOpenBundles = 1024;
/// Where rings are scarce, a peer gets one after this many bundles.
constexpr std::uint32_t kSteadyTraffic = 32;
/// A sender comes back for more of a ring, and so notices pressure, after this much.
constexpr std::size_t kStretch = 32 * kKiB;
/// What a bundle holds besides records: the prefix, and the word that ends the last record.
constexpr std::size_t kBundleSlack = kBundlePrefix + record::kHeaderBytes;

/// Even a tiny packet costs its receiver a buffer.
constexpr std::size_t kLeastWeight = 4 * kKiB;

/// The same at both ends.
std::int64_t weight_of(const Packet& packet) { return std::max(packet.size(), kLeastWeight); }

/// Appends the records of `next` to `last`, if that leaves its weight as it is. Otherwise each
/// small message that is flushed at a shut window would count as a whole buffer.
bool join(Packet& last, const Packet& next) {
  // An empty one has been pushed out by the progress thread.
  if (last.bundle.empty() || !last.parts.empty() || !next.parts.empty()) return false;
  const Bytes more = next.bundle.bytes().subspan(kBundlePrefix);
  const std::size_t start = kBundlePrefix + record::padded(last.bundle.size() - kBundlePrefix);
  if (more.empty() || start + more.size() > kLeastWeight) return false;
  SharedBytes both = allocate_bytes(start + more.size());
  std::memset(writable(both) + last.bundle.size(), 0, start - last.bundle.size());
  std::memcpy(writable(both), last.bundle.data(), last.bundle.size());
  std::memcpy(writable(both) + start, more.data(), more.size());
  last.bundle = std::move(both);
  return true;
}

Packet packet_of(int from, Message message) {
  Packet packet{.from = from, .bundle = {}, .parts = {}};
  const std::uint64_t flags = record::move_outside(message, kInlineBytes, packet.parts);
  const std::size_t size = record::body_offset(message) + message.body.bytes.size();
  packet.bundle = allocate_bytes(kBundlePrefix + size);
  std::byte* out = writable(packet.bundle) + kBundlePrefix;
  const std::uint64_t word = record::write(out, message) | flags;
  std::memcpy(out, &word, sizeof word);
  return packet;
}

}  // namespace

Port::Port(Lane& own, const Topology& topology, Transport& transport)
    : own_(own),
      topology_(topology),
      transport_(transport),
      window_(std::clamp(64 * kKiB * kKiB / topology.num_pes(), 128 * kKiB, 4 * kKiB * kKiB)) {
  recent_.slots.fill(&own);
}

Lane& Port::find_lane(int pe) {
  const std::lock_guard lock(mutex_);
  Lane& lane = pe == own_.peer ? own_ : peer(pe);
  recent_.add(lane);
  return lane;
}

Peer& Port::peer(int pe) {
  std::unique_ptr<Peer>& known = peers_[pe];
  if (!known) {
    known = std::make_unique<Peer>();
    known->peer = pe;
    known->largest = kInlineBytes;
    if (transport_.ring_for_all()) claim_ring(*known);
    // With no ring now or later, a copy into a bundle is cheaper than an MPI message of its own.
    const bool ringless = transport_.ring_for_all() && !known->ring;
    if (ringless || topology_.host_of(pe) != topology_.host_of(own_.peer)) {
      known->largest = (kBundleBytes - kBundleSlack) / 2;
    }
  }
  return *known;
}

void Port::claim_ring(Peer& peer) {
  const std::optional<RingSpace> space = transport_.claim_ring(peer.peer);
  if (!space) return;
  peer.ring.emplace(*space);
  const bool same_process = topology_.process_of(peer.peer) == topology_.process_of(own_.peer);
  const std::size_t most = same_process ? kInlineBytes : 128 * kKiB;
  // Whatever was sized for a bundle must still fit, so the limit never falls.
  peer.largest = std::clamp(space->capacity / 4, kInlineBytes, most);
}

void Port::make_room(Lane& lane, std::size_t size) {
  const std::lock_guard lock(mutex_);
  auto& peer = static_cast<Peer&>(lane);
  if (!peer.bundle.empty()) {
    const std::size_t used = peer.cursor - peer.bundle.data();
    if (used + record::padded(size) + record::kHeaderBytes <= kBundleBytes) {
      return open_bundle(peer, size);
    }
    close_bundle(peer);
  } else if (peer.ring && peer.cursor != nullptr) {
    peer.ring->take_back(peer);
    peer.cursor = peer.limit = nullptr;
  }
  if (!peer.ring && ++peer.bundles_opened == kSteadyTraffic && !transport_.ring_for_all()) {
    claim_ring(peer);
  }
  if (peer.ring) {
    unspill(peer);
    if (peer.spilled.empty() && peer.ring->lend(peer, size, kStretch)) return;
  }
  open_bundle(peer, size);
}

/// Opens a bundle, or moves the open one to a larger buffer.
void Port::open_bundle(Peer& peer, std::size_t size) {
  if (peer.ring) {
    if (!std::exchange(peer.listed_blocked, true)) blocked_.push_back(&peer);
    review(peer);
  } else if (!std::exchange(peer.listed_open, true)) {
    if (open_.size() == kMostOpenBundles) flush_oldest();
    open_.push_back(&peer);
  }
  const std::size_t used =
      peer.bundle.empty() ? 0 : peer.cursor - peer.bundle.data() - kBundlePrefix;
  const std::size_t need = kBundleSlack + used + record::padded(size);
  std::size_t capacity = peer.fills_bundles ? kBundleBytes : kFirstBundleBytes;
  while (capacity < need) capacity *= kBundleGrowth;
  if (capacity > kBundleBytes / 2) capacity = std::max(kBundleBytes, need);
  SharedBytes bundle = allocate_bytes(capacity);
  std::byte* records = writable(bundle) + kBundlePrefix;
  if (used != 0) std::memcpy(records, peer.bundle.data() + kBundlePrefix, used);
  peer.cursor = records + used;
  peer.limit = writable(bundle) + bundle.size() - record::kHeaderBytes;
  record::word_at(peer.cursor).store(0, std::memory_order_relaxed);
  peer.in_ring = false;
  peer.bundle = std::move(bundle);
}

void Port::close_bundle(Peer& peer) {
  const std::size_t used = peer.cursor - peer.bundle.data();
  // The end of what went ahead serves as the prefix of the rest.
  const std::size_t start = std::exchange(peer.sent_ahead, 0);
  SharedBytes rest = std::exchange(peer.bundle, {}).slice(start, used - start);
  peer.cursor = peer.limit = nullptr;
  peer.fills_bundles = used > kBundleBytes / 2;
  if (rest.size() != kBundlePrefix) send_records(peer, std::move(rest));
}

/// Sends a copy of the open bundle's new records. The PE may be writing the next one meanwhile.
bool Port::send_committed(Peer& peer) {
  if (peer.bundle.empty()) return false;
  const Bytes fresh = peer.bundle.bytes().subspan(kBundlePrefix + peer.sent_ahead);
  const std::size_t size = record::walk(fresh, INT_MAX, [](const std::byte*, std::uint64_t) {});
  if (size == 0) return false;
  SharedBytes copy = allocate_bytes(kBundlePrefix + size);
  std::memcpy(writable(copy) + kBundlePrefix, fresh.data(), size);
  peer.sent_ahead += size;
  send_records(peer, std::move(copy));
  return true;
}

void Port::send_records(Peer& peer, SharedBytes bundle) {
  Packet packet{.from = own_.peer, .bundle = std::move(bundle), .parts = {}};
  if (!peer.ring) return transmit(peer, std::move(packet));
  ever_queued_ += packet.bundle.size();
  peer.spilled.push_back(std::move(packet));
}

void Port::send_apart(int pe, const Message& message) {
  Packet packet = packet_of(own_.peer, message);
  if (withholding_) return withheld_.push_back({pe, std::move(packet), message.priority < 0});
  const std::lock_guard lock(mutex_);
  transmit(peer(pe), std::move(packet), message.priority < 0);
}

void Port::send_withheld() {
  withholding_ = false;
  if (withheld_.empty()) return;
  const std::lock_guard lock(mutex_);
  for (Withheld& each : withheld_) transmit(peer(each.pe), std::move(each.packet), each.urgent);
  withheld_.clear();
}

void Port::send_at_once(int pe, const Message& message) {
  const std::lock_guard lock(mutex_);
  Packet packet = packet_of(own_.peer, message);
  Peer& to = peer(pe);
  to.unacknowledged += weight_of(packet);
  hand_over(to, std::move(packet));
}

void Port::transmit(Peer& peer, Packet packet, bool urgent) {
  const std::int64_t weight = weight_of(packet);
  if (urgent ? peer.unacknowledged < 2 * window_
             : peer.unacknowledged < window_ && peer.waiting.empty()) {
    peer.unacknowledged += weight;
    hand_over(peer, std::move(packet));
  } else if (peer.waiting.empty() || !join(peer.waiting.back().packet, packet)) {
    ever_queued_ += weight;
    peer.waiting.push_back({std::move(packet), weight});
  }
  review(peer);
}

void Port::hand_over(Peer& peer, Packet packet) {
  const Tracepoint point{Tracepoint::Kind::bundle, peer.peer, packet.size()};
  on_progress_thread_ ? untraced_.push_back(point) : trace(point);
  if (!closed_) transport_.send(peer.peer, std::move(packet));
}

void Port::review(Peer& peer) const {
  const bool held_up = peer.ring ? peer.listed_blocked : peer.unacknowledged >= window_;
  peer.can_be_overtaken.store(held_up && peer.unacknowledged < 2 * window_,
                              std::memory_order_relaxed);
}

void Port::flush() {
  if (open_.empty()) return;
  const std::lock_guard lock(mutex_);
  while (!open_.empty()) flush_oldest();
  for (const Tracepoint& point : untraced_) trace(point);
  untraced_.clear();
}

void Port::flush_oldest() {
  Peer& peer = *open_.front();
  open_.pop_front();
  peer.listed_open = false;
  if (!peer.bundle.empty() && !peer.ring) close_bundle(peer);
}

bool Port::retry_blocked() {
  const std::lock_guard lock(mutex_);
  bool moved = false;
  std::erase_if(blocked_, [&](Peer* peer) {
    if (peer->spilled.empty() && !peer->bundle.empty()) close_bundle(*peer);
    moved = unspill(*peer) || moved;
    peer->listed_blocked = !peer->spilled.empty() || !peer->bundle.empty();
    review(*peer);
    return !peer->listed_blocked;
  });
  return moved;
}

bool Port::push_out() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  on_progress_thread_ = true;
  bool moved = false;
  for (Peer* peer : open_) {
    if (transport_.takes_any_thread(peer->peer)) moved = send_committed(*peer) || moved;
  }
  for (Peer* peer : blocked_) {
    moved = unspill(*peer) || moved;
    if (peer->spilled.empty() && send_committed(*peer)) moved = unspill(*peer) || moved;
  }
  // Credit comes in packets, which the PE is not reading, so its window cannot open.
  for (auto each = peers_.begin(); backlog() != 0 && each != peers_.end(); ++each) {
    Peer& peer = *each->second;
    if (!transport_.takes_any_thread(peer.peer)) continue;
    for (auto unsent = peer.waiting.rbegin();
         unsent != peer.waiting.rend() && !unsent->packet.bundle.empty(); ++unsent) {
      hand_over(peer, std::exchange(unsent->packet, {}));
      moved = true;
    }
  }
  if (tracer == nullptr) untraced_.clear();
  on_progress_thread_ = false;
  return moved;
}

bool Port::unspill(Peer& peer) {
  bool moved = false;
  while (!peer.spilled.empty()) {
    const Bytes records = peer.spilled.front().bundle.bytes().subspan(kBundlePrefix);
    Lane lane;
    while (peer.spill_offset < records.size()) {
      const std::byte* in = records.data() + peer.spill_offset;
      const std::uint64_t word = record::word_at(in).load(std::memory_order_relaxed);
      const std::size_t size = record::size_of(word);
      if (!lane.fits(size) && !peer.ring->lend(lane, size, kStretch)) return moved;
      lane.copy(lane.cursor + sizeof word, {in + sizeof word, size - sizeof word});
      lane.commit(word);
      peer.ring->take_back(lane);
      peer.spill_offset += record::padded(size);
      moved = true;
    }
    ever_drained_ += kBundlePrefix + records.size();
    peer.spill_offset = 0;
    peer.spilled.pop_front();
  }
  return moved;
}

void Port::acknowledge(const Packet& packet) {
  // Only this thread counts credit that is due, so that takes no lock.
  auto& sender = static_cast<Peer&>(lane_to(packet.from));
  sender.credit_due += weight_of(packet);
  if (sender.credit_due < window_ / 4) return;
  const auto credit = static_cast<std::uint64_t>(std::exchange(sender.credit_due, 0));
  send_at_once(sender.peer, {.handler = record::kCredit, .target = credit});
}

void Port::take_credit(int pe, std::int64_t credit) {
  const std::lock_guard lock(mutex_);
  Peer& peer = this->peer(pe);
  peer.unacknowledged -= credit;
  for (; !peer.waiting.empty() && peer.unacknowledged < window_; peer.waiting.pop_front()) {
    auto& [packet, weight] = peer.waiting.front();
    ever_drained_ += weight;
    peer.unacknowledged += weight;
    if (!packet.bundle.empty()) hand_over(peer, std::move(packet));
  }
  invariant(peer.unacknowledged >= 0, "a peer returns no more credit than it was sent bytes");
  review(peer);
}

}  // namespace amulet::detail
