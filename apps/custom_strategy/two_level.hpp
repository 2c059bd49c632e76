// A user's strategy: PEs form teams, and a message enters another team through its leader.
#pragma once

#include <amulet/amulet.hpp>
#include <map>
#include <memory>

class TwoLevelStrategy final : public amulet::comlib::Strategy {
 public:
  explicit TwoLevelStrategy(int team) : team_(team) {}

  void submit(amulet::comlib::Link& link, const amulet::comlib::Parcel& parcel) override {
    const auto next_hop = [&](int pe) {
      return pe / team_ == link.pe() / team_ ? pe : pe - (pe % team_);
    };
    link.deliver(parcel).split(next_hop, [&](int hop, const amulet::comlib::Parcel& part) {
      bundles_.try_emplace(hop, link).first->second.add(part);
      link.wake_when_idle();
    });
  }

  void flush(amulet::comlib::Link& link, amulet::comlib::Reason /*reason*/) override {
    for (auto& [hop, bundle] : bundles_) link.transmit(hop, bundle);
    bundles_.clear();
  }

 private:
  int team_;
  std::map<int, amulet::comlib::Bundle> bundles_;
};

/// The value that `via` takes.
struct TwoLevel {
  int team = 4;

  void options(amulet::comlib::OptionList& list) {
    list.number("team", team, 1, 4096, "the number of PEs in a team");
  }
  std::unique_ptr<amulet::comlib::Strategy> make(amulet::comlib::Link& /*link*/) const {
    return std::make_unique<TwoLevelStrategy>(team);
  }
};
