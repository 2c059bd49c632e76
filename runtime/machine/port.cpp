// The slow paths of a port: finding room, closing bundles, and flow control.
#include "amulet/runtime/machine/port.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/machine/peer.hpp"

namespace amulet::detail {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kFirstBundleBytes = 512;
constexpr std::size_t kBundleGrowth = 8;
constexpr std::size_t kMostOpenBundles = 1024;
/// Where rings are scarce, a peer gets one after this many bundles.
constexpr std::uint32_t kSteadyTraffic = 32;
/// What a bundle holds besides records: the prefix, and the word that ends the last record.
constexpr std::size_t kBundleSlack = kBundlePrefix + record::kHeaderBytes;

std::uint64_t bytes_of(const Packet& packet) {
  return Body{packet.bundle.bytes(), nullptr, packet.parts}.size();
}

/// The same at both ends. Even a tiny packet costs its receiver a buffer.
std::uint64_t weight_of(const Packet& packet) { return std::max(bytes_of(packet), 4 * kKiB); }

std::uint64_t write_record(std::byte* out, const Message& message) {
  const Bytes body = message.body.bytes;
  if (body.size() >= kLongCopy) {
    copy_past_cache(out + record::body_offset(message), body);
  } else if (!body.empty()) {
    std::memcpy(out + record::body_offset(message), body.data(), body.size());
  }
  return record::write_front(out, message, body.size());
}

Packet packet_of(int from, Message message) {
  Packet packet{.from = from, .bundle = {}, .parts = {}};
  const std::uint64_t flags = record::move_outside(message, Port::kInlineBytes, packet.parts);
  const std::size_t size = record::body_offset(message) + message.body.bytes.size();
  packet.bundle = allocate_bytes(kBundlePrefix + size);
  std::byte* out = writable(packet.bundle) + kBundlePrefix;
  const std::uint64_t word = write_record(out, message) | flags;
  std::memcpy(out, &word, sizeof word);
  return packet;
}

}  // namespace

Port::Port(int pe, const Topology& topology, Transport& transport, std::uint64_t buffer_limit)
    : topology_(topology),
      transport_(transport),
      window_(std::clamp(64 * kKiB * kKiB / topology.num_pes(), 128 * kKiB, 4 * kKiB * kKiB)),
      buffer_limit_(buffer_limit) {
  local_.lane.peer = pe;
  local_.lane.largest = kInlineBytes;
  recent_.fill(&local_.lane);
}

Port::~Port() = default;

Lane& Port::find_lane(int pe) {
  Lane& lane = pe == local_.lane.peer ? local_.lane : peer(pe);
  recent_[static_cast<unsigned>(pe) % recent_.size()] = &lane;
  return lane;
}

Peer& Port::peer(int pe) {
  std::unique_ptr<Peer>& known = peers_[pe];
  if (!known) {
    known = std::make_unique<Peer>();
    known->peer = pe;
    known->largest = kInlineBytes;
    if (transport_.ring_for_all()) claim_ring(*known);
  }
  return *known;
}

void Port::claim_ring(Peer& peer) {
  const std::optional<RingSpace> space = transport_.claim_ring(peer.peer);
  if (!space) return;
  peer.ring.emplace(*space);
  const bool same_process =
      topology_.process_of(peer.peer) == topology_.process_of(local_.lane.peer);
  const std::size_t most = same_process ? kInlineBytes : 128 * kKiB;
  // Whatever was sized for a bundle must still fit, so the limit never falls.
  peer.largest = std::clamp(space->capacity / 4, kInlineBytes, most);
}

void Port::make_room(Lane& lane, std::size_t size) {
  if (&lane == &local_.lane) {
    local_.grow();
    pressed = true;
    return check_limit();
  }
  auto& peer = static_cast<Peer&>(lane);
  if (!peer.bundle.empty()) {
    const std::size_t used = peer.cursor - peer.bundle.data();
    if (used + record::padded(size) + record::kHeaderBytes <= kBundleBytes) {
      return open_bundle(peer, size);
    }
    close_bundle(peer);
    pressed = true;
  } else if (peer.ring && peer.cursor != nullptr) {
    peer.ring->take_back(peer);
    peer.cursor = peer.limit = nullptr;
    pressed = true;
  }
  if (!peer.ring && ++peer.bundles_opened == kSteadyTraffic && !transport_.ring_for_all()) {
    claim_ring(peer);
  }
  if (peer.ring) {
    unspill(peer);
    if (peer.spilled.empty() && peer.ring->lend(peer, size, kStretch)) return;
  }
  check_limit();
  open_bundle(peer, size);
}

/// Opens a bundle, or moves the open one to a larger buffer.
void Port::open_bundle(Peer& peer, std::size_t size) {
  if (peer.ring) {
    if (!std::exchange(peer.listed_blocked, true)) blocked_.push_back(&peer);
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
  peer.bundle = std::move(bundle);
}

void Port::close_bundle(Peer& peer) {
  const std::size_t used = peer.cursor - peer.bundle.data();
  Packet packet{.from = local_.lane.peer, .bundle = peer.bundle.slice(0, used), .parts = {}};
  peer.bundle = {};
  peer.cursor = peer.limit = nullptr;
  peer.fills_bundles = used > kBundleBytes / 2;
  if (used == kBundlePrefix) return;
  if (!peer.ring) return transmit(peer, std::move(packet));
  queued_bytes_ += used;
  peer.spilled.push_back(std::move(packet));
}

void Port::send_inline(Lane& lane, const Message& message) {
  std::byte* out = reserve(lane, record::body_offset(message) + message.body.bytes.size());
  lane.commit(write_record(out, message));
}

void Port::send_apart(int pe, const Message& message) {
  check_limit();
  pressed = true;
  withheld_.emplace_back(&peer(pe), packet_of(local_.lane.peer, message));
  if (!withholding_) send_withheld();
}

void Port::send_withheld() {
  withholding_ = false;
  while (!withheld_.empty()) {
    auto [peer, packet] = std::move(withheld_.back());
    withheld_.pop_back();
    transmit(*peer, std::move(packet));
  }
}

void Port::send_at_once(int pe, const Message& message) {
  hand_over(peer(pe), packet_of(local_.lane.peer, message));
}

void Port::transmit(Peer& peer, Packet packet) {
  if (peer.waiting.empty() && peer.unacknowledged < window_) {
    return hand_over(peer, std::move(packet));
  }
  queued_bytes_ += weight_of(packet);
  peer.waiting.push_back(std::move(packet));
}

void Port::hand_over(Peer& peer, Packet packet) {
  peer.unacknowledged += weight_of(packet);
  trace({Tracepoint::Kind::bundle, peer.peer, bytes_of(packet)});
  if (!closed_) transport_.send(peer.peer, std::move(packet));
}

void Port::flush() {
  while (!open_.empty()) flush_oldest();
}

void Port::flush_oldest() {
  Peer& peer = *open_.front();
  open_.pop_front();
  peer.listed_open = false;
  if (!peer.bundle.empty() && !peer.ring) close_bundle(peer);
}

bool Port::retry_blocked() {
  bool moved = false;
  std::erase_if(blocked_, [&](Peer* peer) {
    if (peer->spilled.empty() && !peer->bundle.empty()) close_bundle(*peer);
    moved = unspill(*peer) || moved;
    peer->listed_blocked = !peer->spilled.empty() || !peer->bundle.empty();
    return !peer->listed_blocked;
  });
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
      std::memcpy(lane.cursor + sizeof word, in + sizeof word, size - sizeof word);
      lane.commit(word);
      peer.ring->take_back(lane);
      peer.spill_offset += record::padded(size);
      moved = true;
    }
    queued_bytes_ -= kBundlePrefix + records.size();
    peer.spill_offset = 0;
    peer.spilled.pop_front();
  }
  return moved;
}

bool Port::receive() {
  while (const std::optional<RingSpace> space = transport_.accept_ring()) {
    readers_.emplace_back(*space);
  }
  if (!transport_.receive(arrived_)) return false;
  if (arrived_.bundle.size() < kBundlePrefix) record::reject(0, 0, arrived_.from);
  trace({Tracepoint::Kind::unbundle, arrived_.from, bytes_of(arrived_)});
  Peer& sender = peer(arrived_.from);
  sender.credit_due += weight_of(arrived_);
  if (sender.credit_due >= window_ / 4) {
    send_at_once(sender.peer,
                 {.handler = kCreditHandler, .target = std::exchange(sender.credit_due, 0)});
  }
  return true;
}

void Port::take_credit(const Message& message) {
  Peer& peer = this->peer(message.from);
  peer.unacknowledged -= message.target;
  for (; !peer.waiting.empty() && peer.unacknowledged < window_; peer.waiting.pop_front()) {
    queued_bytes_ -= weight_of(peer.waiting.front());
    hand_over(peer, std::move(peer.waiting.front()));
  }
}

void Port::press() {
  charged_since_pressed_ = 0;
  pressed = true;
  check_limit();
}

void Port::charge_held(std::uint64_t bytes) {
  held_bytes_ += bytes;
  check_limit();
}

void Port::check_limit() {
  high_water_ = std::max(high_water_, backlog() + held_bytes_);
  if (backlog() + held_bytes_ <= buffer_limit_) return;
  throw Error(fmt::format(
      "the messages waiting on PE {} hold more than the limit of {} bytes; have the sender "
      "`co_await amulet::throttle()` as it goes, or raise +buffer-limit",
      local_.lane.peer, buffer_limit_));
}

}  // namespace amulet::detail
