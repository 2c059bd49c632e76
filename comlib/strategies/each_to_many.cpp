// EachToMany: a closed round moves in stages, with one bundle on each link of the router.
//
// A PE sends a stage once it has heard from everyone who sends to it in the stages before. Those
// bundles are marked with their stage, and go even if empty. Whatever must leave sooner goes
// unmarked, and relays pass that on at once.
#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <vector>

#include "amulet/comlib/strategies.hpp"

namespace amulet::comlib {
namespace {

/// None, which means all, unless the descriptor has both sides and leaves some PEs out.
std::vector<int> pes_with_a_role(const Descriptor& descriptor) {
  if (!descriptor.destinations()) return {};
  const std::vector<Role> roles = descriptor.roles();
  std::vector<int> pes;
  if (std::ranges::find(roles, Role::none) == roles.end()) return pes;
  for (int pe = 0; pe < std::ssize(roles); ++pe) {
    if (roles[pe] != Role::none) pes.push_back(pe);
  }
  return pes;
}

class EachToManyStrategy final : public Strategy {
 public:
  EachToManyStrategy(const EachToMany& options, const Link& link)
      : staggered_(options.router != Router::direct),
        bytes_(options.bytes),
        period_(options.period),
        table_(options.router, link.topology(), link.pe(), pes_with_a_role(link.descriptor())),
        stages_(table_.stages()) {}

 private:
  using Bundles = boost::unordered_flat_map<int, Bundle>;

  struct Stage {
    Bundles bundles;
    int heard = 0;
  };

  /// Delivers what is for this PE, and puts the rest in `at_once` if given, or else in its stage.
  void sort(Link& link, const Parcel& parcel, Bundles* at_once) {
    const auto put = [&](const RoutingTable::Hop& hop, const Parcel& part) {
      Bundles& bundles = at_once != nullptr ? *at_once : stages_[hop.stage].bundles;
      Bundle& bundle = bundles.try_emplace(hop.pe, link).first->second;
      bundle.add(part);
      if (bundle.size() >= bytes_) link.transmit(hop.pe, bundle);
    };
    if (parcel.count() == 1 && parcel.first_destination() != link.pe()) {
      return put(table_.next(parcel.first_destination()), parcel);
    }
    // One PE can be the next hop in two stages, where it stands in for a hole.
    const auto key_of = [&](int pe) {
      const RoutingTable::Hop hop = table_.next(pe);
      return (hop.pe * table_.stages()) + hop.stage;
    };
    link.deliver(parcel).split(key_of, [&](int key, const Parcel& part) {
      put({key / table_.stages(), key % table_.stages()}, part);
    });
  }

  void submit(Link& link, const Parcel& parcel) override {
    if (!parcel.in_round()) return receive(link, link.pe(), {}, {&parcel, 1});
    if (!std::exchange(timer_set_, true)) link.wake_after(period_);
    sort(link, parcel, nullptr);
  }

  void receive(Link& link, int /*from_pe*/, Bytes head, std::span<const Parcel> parcels) override {
    Bundles at_once;
    for (const Parcel& parcel : parcels) sort(link, parcel, head.empty() ? &at_once : nullptr);
    if (head.empty()) return send_all(link, at_once);
    ++stages_[std::to_integer<int>(head[0])].heard;
    advance(link);
  }

  void send_all(Link& link, Bundles& bundles) const {
    std::vector<int> hops;
    for (const auto& [hop, bundle] : bundles) {
      if (!bundle.empty()) hops.push_back(hop);
    }
    std::ranges::sort(hops);
    if (staggered_) std::ranges::rotate(hops, std::ranges::upper_bound(hops, link.pe()));
    for (const int hop : hops) link.transmit(hop, bundles.at(hop));
    bundles.clear();
  }

  void flush(Link& link, Reason /*reason*/) override {
    timer_set_ = false;
    for (Stage& stage : stages_) send_all(link, stage.bundles);
  }

  void close_round(Link& link, const RoundSummary& /*summary*/) override {
    if (stages_.size() == 1) return flush(link, Reason::round);
    timer_set_ = false;
    send_stage(link, 0);
    advance(link);
  }

  void send_stage(Link& link, int number) {
    awaited_stage_ = number;
    awaited_senders_ = table_.senders(number);
    Bundles& bundles = stages_[number].bundles;
    const std::array mark{static_cast<std::byte>(number)};
    for (const int target : table_.targets(number)) {
      link.transmit(target, bundles.try_emplace(target, link).first->second, mark);
    }
    send_all(link, bundles);
  }

  void advance(Link& link) {
    while (exchanging() && stages_[awaited_stage_].heard == awaited_senders_) {
      stages_[awaited_stage_].heard = 0;
      if (awaited_stage_ + 1 < std::ssize(stages_)) {
        send_stage(link, awaited_stage_ + 1);
      } else {
        awaited_stage_ = -1;
      }
    }
  }

  bool exchanging() const override { return awaited_stage_ >= 0; }

  bool staggered_;
  std::size_t bytes_;
  Duration period_;
  RoutingTable table_;
  std::vector<Stage> stages_;
  int awaited_stage_ = -1;
  int awaited_senders_ = 0;
  bool timer_set_ = false;
};

}  // namespace

void EachToMany::options(OptionList& list) {
  list.choice("router", router, router_names(), "the hops");
  list.size("bytes", bytes, 1, "a bundle leaves before its round closes, at this size");
  list.time("period", period, "or after this long");
}

std::unique_ptr<Strategy> EachToMany::make(Link& link) const {
  return std::make_unique<EachToManyStrategy>(*this, link);
}

}  // namespace amulet::comlib
