// The two sweeps of a review.
#include "amulet/comlib/internal/retirement.hpp"

#include <algorithm>

#include "amulet/comlib/internal/exchange.hpp"
#include "amulet/comlib/internal/rounds.hpp"
#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/control/sweep.hpp"

namespace amulet::detail {

void Retirement::Accounts::merge(const Accounts& other) {
  for (const auto& [route, theirs] : other.by_route) {
    Account& sum = by_route[route];
    sum = {sum.frozen && theirs.frozen, sum.unreceived + theirs.unreceived,
           sum.unredeemed + theirs.unredeemed, std::min(sum.least_ended, theirs.least_ended),
           std::max(sum.most_ended, theirs.most_ended)};
  }
}

void Retirement::note_added(std::uint64_t route) {
  if (std::erase(dropped_, route) != 0) ++allowance_;
  // A review's cost grows with the number of instances, and so must the gap between two.
  if (++added_ >= std::max(allowance_, Exchange::of(pe_).instances.size() / 4)) {
    ask_for(concluded_ + 1);
  }
}

/// The request climbs the PE tree, and each PE passes on only the first.
void Retirement::ask_for(std::uint64_t review) {
  if (review <= asked_for_) return;
  asked_for_ = review;
  if (pe_.rank == 0) return post_step<&Retirement::begin_review>(pe_, 0, StepMode::ordinary);
  post_step<&Retirement::ask_for>(pe_, tree_links(pe_.topology(), 0, pe_.rank).parent,
                                  StepMode::ordinary, {review});
}

void Retirement::begin_review() {
  if (reviewing_ || begun_ >= asked_for_) return;
  reviewing_ = true;
  ++begun_;
  start_sweep<&Retirement::freeze>(pe_, StepMode::ordinary, {}, [this](const Accounts& accounts) {
    std::vector<std::uint64_t> settled;
    for (const auto& [route, account] : accounts.by_route) {
      if (account.is_settled()) settled.push_back(route);
    }
    start_sweep<&Retirement::conclude>(pe_, StepMode::ordinary, {settled}, [this](NoResult) {
      reviewing_ = false;
      begin_review();
    });
  });
}

Retirement::Accounts Retirement::freeze() {
  Accounts accounts;
  for (const auto& [id, instance] : Exchange::of(pe_).instances) {
    if (instance->is_active() && instance->carrier() == nullptr) continue;  // A user's has state.
    const bool used = std::exchange(instance->used, false);
    const bool found_lanes =
        std::exchange(instance->reviewed_at, instance->until_sample) != instance->until_sample;
    Account& account = accounts.by_route[id];
    account.frozen = instance->frozen = !used && !found_lanes && instance->is_idle();
    if (!account.frozen) continue;
    instance->forget_lanes();
    account.unreceived = instance->unreceived;
    if (!instance->rounds) continue;
    const RoundSources& sources = instance->rounds->sources();
    account.unredeemed = instance->rounds->unredeemed();
    account.most_ended = sources.ended();
    if (!sources.live_here().empty()) account.least_ended = sources.ended();
  }
  return accounts;
}

void Retirement::conclude(const std::vector<std::uint64_t>& settled) {
  constexpr std::size_t kMostRemembered = 256;
  ++concluded_;
  added_ = 0;
  Exchange& exchange = Exchange::of(pe_);
  std::vector<Instance*> frozen;
  for (const auto& [id, instance] : exchange.instances) {
    if (instance->frozen) frozen.push_back(instance.get());
  }
  for (Instance* instance : frozen) {
    if (std::ranges::binary_search(settled, instance->id)) {
      if (dropped_.size() == kMostRemembered) dropped_.pop_front();
      dropped_.push_back(instance->id);
      exchange.drop(*instance);
    } else {
      instance->frozen = false;
      exchange.became_active(*instance);
    }
  }
}

}  // namespace amulet::detail
