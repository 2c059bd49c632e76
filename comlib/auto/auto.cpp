// Auto: runs the other kinds as branches, and gives each sort of traffic to the best, or to none.
#include <optional>

#include "amulet/comlib/auto/burst_choice.hpp"
#include "amulet/comlib/auto/multicast_choice.hpp"
#include "amulet/comlib/auto/round_choice.hpp"
#include "amulet/comlib/strategies.hpp"
#include "amulet/comlib/strategies/no_strategy.hpp"
#include "amulet/runtime/control/pe_tree.hpp"

namespace amulet::detail {
namespace {

class AutoStrategy final : public PlainCarrier {
 public:
  explicit AutoStrategy(comlib::Link& link)
      : instance_(channel_of(link).instance), multicasts_(link) {
    if (instance_.rounds) {
      rounds_.emplace(link);
    } else {
      bursts_.emplace(link);
    }
    if (instance_.figures.choice.empty()) link.explain("none: no other kind could gain");
  }

 private:
  HopBundles* bundles() override { return rounds_ ? rounds_->bundles() : bursts_->bundles(); }

  std::uint32_t sample(int pe, std::size_t bytes) override {
    return bursts_ ? bursts_->sample(pe, bytes) : UINT32_MAX;
  }

  MulticastWay choose_way(const MulticastShape& shape) override {
    return multicasts_.choose(shape);
  }

  /// Under a user's kind, this is given every message, and nothing is timed.
  void submit(comlib::Link& link, const comlib::Parcel& parcel) override {
    if (instance_.carrier() == this) return multicasts_.submit(parcel);
    if (parcel.count() > 1) {
      multicasts_.choose({parcel.count(), parcel.size(), kTreeDegree});
      return multicasts_.submit(parcel);
    }
    const int to = parcel.first_destination();
    if (--instance_.until_sample == 0) instance_.until_sample = sample(to, parcel.size());
    HopBundles* held = to == link.pe() || (rounds_ && !parcel.in_round()) ? nullptr : bundles();
    if (held != nullptr && held->holds(parcel.size(), parcel.priority())) return held->add(parcel);
    PlainCarrier::submit(link, parcel);
  }

  /// Other than plans, only what goes straight to its PE comes by this link.
  void receive(comlib::Link& link, int /*from_pe*/, Bytes head,
               std::span<const comlib::Parcel> parcels) override {
    for (const comlib::Parcel& parcel : parcels) link.deliver(parcel);
    if (!head.empty()) rounds_->take_plan(head);
  }

  void flush(comlib::Link& /*link*/, comlib::Reason reason) override {
    if (bursts_ && reason == comlib::Reason::idle) bursts_->note_idle();
    if (rounds_ && reason == comlib::Reason::timer) rounds_->stop_waiting_for_plan();
  }

  bool begin_exchange(std::uint64_t round, const Load& load) override {
    return rounds_ && rounds_->begin_exchange(round, load);
  }

  bool exchanging() const override { return rounds_ && rounds_->lacks_plan(); }

  Instance& instance_;
  MulticastChoice multicasts_;
  std::optional<RoundChoice> rounds_;
  std::optional<BurstChoice> bursts_;
};

}  // namespace
}  // namespace amulet::detail

namespace amulet::comlib {

std::unique_ptr<Strategy> Auto::make(Link& link) {
  return std::make_unique<detail::AutoStrategy>(link);
}

}  // namespace amulet::comlib
