// Finds a message's bundle, and decides when bundles leave.
#include "amulet/comlib/internal/hop_bundles.hpp"

#include <algorithm>
#include <bit>

#include "amulet/comlib/internal/instance.hpp"

namespace amulet::detail {
namespace {

constexpr unsigned kMostKnownDestinations = 256;
/// It is long enough for most rounds to end first, and take what is held with them.
constexpr Duration kHurriedPeriod = std::chrono::milliseconds(2);

}  // namespace

HopBundles::HopBundles(Channel& channel, comlib::RoutingTable table, const Rules& rules)
    : channel_(channel), table_(std::move(table)), rules_(rules) {
  channel.instance.hop_bundles.push_back(this);
}

HopBundles::~HopBundles() {
  channel_.instance.pe.scheduler.cancel(*this);
  std::erase(channel_.instance.hop_bundles, this);
}

HopBundles::HopBundle& HopBundles::bundle_at(const comlib::RoutingTable::Hop& hop) {
  std::unique_ptr<HopBundle>& bundle = bundles_[(std::int64_t{hop.pe} << 8) + hop.stage];
  if (!bundle) {
    bundle = std::make_unique<HopBundle>(channel_.instance);
    bundle->hop = hop;
    bundle->largest = std::min(rules_.bypass, kInlineBytes - record::kHeaderBytes);
    bundle->largest += record::kHeaderBytes;
  }
  return *bundle;
}

[[gnu::always_inline]] inline HopBundles::HopBundle& HopBundles::bundle_for(int destination) {
  const Pe& pe = channel_.instance.pe;
  if (known_.empty()) {
    known_.resize(std::min(std::bit_ceil<unsigned>(pe.num_pes), kMostKnownDestinations));
  }
  Known& known = known_[destination & (known_.size() - 1)];
  if (known.destination != destination) {
    using Hop = comlib::RoutingTable::Hop;
    known = {destination,
             &bundle_at(destination == pe.rank ? Hop{destination, 0} : table_.next(destination))};
  }
  return *known.bundle;
}

[[gnu::always_inline]] inline void HopBundles::list(HopBundle& bundle) {
  if (std::exchange(bundle.listed, true)) return;
  listed_.push_back(&bundle);
  if (listed_.size() > 1) return;
  if (rules_.period == Duration::zero()) return send_soon();
  set_timer(channel_.instance.is_awaited() ? std::min(rules_.period, kHurriedPeriod)
                                           : rules_.period);
}

void HopBundles::set_timer(Duration delay) {
  Pe& pe = channel_.instance.pe;
  deadline_ = pe.transport.now() + delay;
  pe.scheduler.set(*this, deadline_);
}

void HopBundles::send_soon() { channel_.instance.pe.scheduler.soon(*this); }

void HopBundles::hurry() {
  if (listed_.empty() || deadline_ <= channel_.instance.pe.transport.now() + kHurriedPeriod) return;
  set_timer(kHurriedPeriod);
}

Lane* HopBundles::open(int to, std::size_t room, int priority) {
  // A bundle that one message fills leaves at once, which takes a call after the packing.
  if (room > kInlineBytes || sizeof(RunHeader) + (2 * room) > rules_.bytes) return nullptr;
  HopBundle& bundle = bundle_for(to);
  if (bundle.size() + sizeof(RunHeader) + room > rules_.bytes) transmit(bundle);
  list(bundle);
  bundle.open_run(to, room, rules_.bytes);
  bundle.note_priority(priority);
  return &bundle;
}

void HopBundles::add(const RecordRun& run, int priority) {
  HopBundle& bundle = bundle_for(run.header.destination);
  if (bundle.size() + sizeof run.header + run.contents.size() > rules_.bytes) transmit(bundle);
  list(bundle);
  bundle.add(run);
  bundle.note_priority(priority);
}

void HopBundles::add(const comlib::Parcel& parcel) {
  if (parcel.count() == 1) return add_to(bundle_for(parcel.first_destination()), parcel);
  const int stages = table_.stages();
  const auto key_of = [&](int pe) {
    const comlib::RoutingTable::Hop hop = table_.next(pe);
    return (hop.pe * stages) + hop.stage;
  };
  parcel.split(key_of, [&](int key, const comlib::Parcel& part) {
    add_to(bundle_at({key / stages, key % stages}), part);
  });
}

void HopBundles::add_to(HopBundle& bundle, const comlib::Parcel& parcel) {
  const std::size_t before = bundle.size();
  list(bundle);
  bundle.add(parcel);
  const std::size_t added = bundle.size() - before;
  if (bundle.size() + added > rules_.bytes) {
    transmit(bundle);
  } else if (rules_.hurries_large && added > kInlineBytes) {
    send_soon();
  }
}

void HopBundles::seal() {
  for (HopBundle* bundle : listed_) bundle->seal();
}

void HopBundles::transmit(HopBundle& bundle, Bytes head) {
  bundle.seal();
  if (bundle.size() == 0 && head.empty()) return bundle.clear();
  channel_.transmit(bundle.hop.pe, bundle, head, rules_.aims_to_fill ? rules_.bytes : 0);
}

void HopBundles::send_marked(int stage, int hop, Bytes head) {
  transmit(bundle_at({hop, stage}), head);
}

void HopBundles::send_stages(int first, int end) {
  const Pe& pe = channel_.instance.pe;
  const auto leaving = std::ranges::partition(listed_, [&](const HopBundle* bundle) {
    return bundle->hop.stage < first || bundle->hop.stage >= end;
  });
  if (leaving.empty()) return;
  const int start = rules_.staggered ? pe.rank + 1 : 0;
  std::ranges::sort(leaving, {}, [&](const HopBundle* bundle) {
    return std::tuple(bundle->hop.pe < start, bundle->hop.pe, bundle->hop.stage);
  });
  for (HopBundle* bundle : leaving) {
    bundle->listed = false;
    transmit(*bundle);
  }
  listed_.erase(leaving.begin(), leaving.end());
  if (listed_.empty()) channel_.instance.pe.scheduler.cancel(*this);
}

}  // namespace amulet::detail
