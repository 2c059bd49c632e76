// EachToMany: a round moves in stages, with one bundle on each link of the router.
//
// A PE sends the first stage when its own sources have ended the round, and each later one once it
// has heard from everyone who sends to it in the stages before. Those bundles are marked with their
// round and stage, and go even if empty. So a PE that has heard the last stage knows that all have
// ended the round. Whatever must leave sooner goes unmarked, and relays pass that on at once.
#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "amulet/comlib/internal/rounds.hpp"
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

class EachToManyStrategy final : public detail::Carrier {
 public:
  EachToManyStrategy(const EachToMany& options, Link& link, std::vector<int> relays)
      : instance_(channel_of(link).instance),
        all_relay_(relays.empty()),
        bundles_(bundles_of(options, link, std::move(relays))) {
    const RoutingTable& table = bundles_.table();
    for (int stage = 0; table.stages() > 1 && stage < table.stages(); ++stage) {
      stages_.push_back({table.targets(stage), table.senders(stage)});
    }
    if (options.router != Router::leader || stages_.empty() || stages_.back().targets.empty() ||
        !instance_.rounds || instance_.rounds->sources().collection() == nullptr) {
      return;
    }
    const std::vector<Role> roles = Descriptor(link.descriptor().sources(), {}).roles();
    std::ranges::copy_if(stages_.back().targets, std::back_inserter(unaware_),
                         [&](int pe) { return roles[pe] == Role::none; });
  }

 private:
  struct Stage {
    std::vector<int> targets;
    int senders;
  };
  struct Mark {
    std::uint64_t round;
    std::uint64_t stage;  ///< Past the last, it only tells that the round has begun.
  };
  /// A round that has been heard of, and has not been through all its stages.
  struct Progress {
    std::vector<int> heard;  ///< By stage.
    std::size_t sent = 0;    ///< Stages.
  };

  static detail::HopBundles bundles_of(const EachToMany& options, Link& link,
                                       std::vector<int> relays) {
    RoutingTable table(options.router, link.topology(), link.pe(), std::move(relays));
    // With one hop, a large message gains nothing by waiting for other sources.
    const detail::HopBundles::Rules rules{
        .bytes = options.bytes,
        .period = channel_of(link).instance.rounds ? options.period : Duration::zero(),
        .staggered = options.router != Router::direct,
        .hurries_large = table.stages() == 1};
    return {channel_of(link), std::move(table), rules};
  }

  /// Null under a user's kind, which numbers the rounds that it gives to this one.
  detail::Rounds* rounds() const {
    return instance_.carrier() == nullptr ? nullptr : instance_.rounds.get();
  }

  detail::HopBundles* bundles() override { return &bundles_; }
  bool takes_runs(Bytes /*head*/) const override { return true; }

  void sort(Link& link, const Parcel& parcel) {
    const Parcel rest = link.deliver(parcel);
    if (rest.count() != 0) bundles_.add(rest);
  }

  void submit(Link& link, const Parcel& parcel) override {
    sort(link, parcel);
    if (!parcel.in_round()) bundles_.send_all();
  }

  void receive(Link& link, int /*from_pe*/, Bytes head, std::span<const Parcel> parcels) override {
    for (const Parcel& parcel : parcels) sort(link, parcel);
    if (head.empty()) return bundles_.send_stages(1, bundles_.table().stages());
    Mark mark{};
    std::memcpy(&mark, head.data(), sizeof mark);
    if (rounds() != nullptr) rounds()->some_have_ended(mark.round);
    if (mark.stage == stages_.size()) return;
    Progress& progress = progress_of(mark.round);
    ++progress.heard[mark.stage];
    if (progress.sent != 0) advance(mark.round, progress);
  }

  void flush(Link& /*link*/, Reason /*reason*/) override { bundles_.send_all(); }

  bool begin_exchange(std::uint64_t round, const detail::Load& /*load*/) override {
    if (stages_.empty()) {
      bundles_.send_all();
      return false;
    }
    const Mark begun{round, stages_.size()};
    for (const int pe : unaware_) {
      bundles_.send_marked(static_cast<int>(stages_.size()), pe,
                           std::as_bytes(std::span(&begun, 1)));
    }
    advance(round, progress_of(round));
    return all_relay_;
  }

  Progress& progress_of(std::uint64_t round) {
    Progress& progress = open_[round];
    progress.heard.resize(stages_.size());
    return progress;
  }

  void advance(std::uint64_t round, Progress& progress) {
    for (std::size_t& sent = progress.sent;
         sent == 0 || progress.heard[sent - 1] == stages_[sent - 1].senders; ++sent) {
      if (sent == stages_.size()) {
        open_.erase(round);
        if (all_relay_ && rounds() != nullptr) rounds()->all_have_ended(round);
        return;
      }
      const Mark mark{round, sent};
      const auto stage = static_cast<int>(sent);
      for (const int target : stages_[sent].targets) {
        bundles_.send_marked(stage, target, std::as_bytes(std::span(&mark, 1)));
      }
      bundles_.send_stages(stage, stage + 1);
    }
  }

  bool exchanging() const override {
    return std::ranges::any_of(open_, [](const auto& each) { return each.second.sent != 0; });
  }

  detail::Instance& instance_;
  bool all_relay_;
  detail::HopBundles bundles_;
  std::vector<Stage> stages_;  ///< None if there is one hop, which needs no marks.
  /// A leader's PEs that have no source. It waits for their marks, and nobody else sends them one.
  std::vector<int> unaware_;
  std::map<std::uint64_t, Progress> open_;
};

}  // namespace

void EachToMany::options(OptionList& list) {
  list.choice("router", router, router_names(), "the hops");
  list.size("bytes", bytes, 1, "a bundle leaves before its round closes, at this size");
  list.time("period", period, "or after this long");
}

std::unique_ptr<Strategy> EachToMany::make(Link& link) const {
  return std::make_unique<EachToManyStrategy>(*this, link, pes_with_a_role(link.descriptor()));
}

}  // namespace amulet::comlib
