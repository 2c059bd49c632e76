// Samples bursts of single messages.
#include "amulet/comlib/auto/burst_choice.hpp"

#include <fmt/core.h>

#include "amulet/comlib/strategies.hpp"

namespace amulet::detail {
namespace {

constexpr Duration kStreamingPeriod = std::chrono::microseconds(4);
/// Bundles leave the port after about so many messages, so a longer burst is no different.
constexpr std::uint32_t kLongestBurst = 2048;
constexpr std::uint32_t kLongestRest = 1 << 18;
/// A mesh saves a PE too few of so many links.
constexpr int kFewestPesToRoute = 9;

}  // namespace

BurstChoice::BurstChoice(comlib::Link& link)
    : channel_(channel_of(link)),
      candidates_([&] {
        using comlib::Router;
        return routed_candidates(
            link, "streaming", {Router::mesh2d, Router::mesh3d, Router::hypercube},
            {.bytes = comlib::Streaming{}.bytes,
             .wait = std::chrono::duration<double>(kStreamingPeriod).count()},
            [](Router router) {
              return comlib::Streaming{.router = router, .period = kStreamingPeriod};
            });
      }()),
      chooser_(candidates_.size(), 0) {}

std::uint32_t BurstChoice::sample(int pe, std::size_t bytes) {
  const Pe& here = channel_.instance.pe;
  if (state_ != State::sampling) {
    if (here.num_pes < kFewestPesToRoute || is_all_shared_memory(here)) return UINT32_MAX;
    channel_.wake_when_idle();
    // Sampling from the middle of a burst would make it look small.
    state_ = state_ == State::resting ? State::awaiting_burst : State::sampling;
    if (state_ == State::awaiting_burst) return kLongestBurst;
  }
  if (pe == here.rank) return 1;
  burst_ = {burst_.messages + 1, burst_.bytes + static_cast<double>(bytes)};
  reached_.insert(pe);
  if (std::exchange(last_reached_, pe) != pe) ++runs_;
  return burst_.messages < kLongestBurst ? 1 : judge();
}

void BurstChoice::note_idle() {
  if (state_ == State::resting) return;
  channel_.instance.until_sample = state_ == State::sampling ? judge() : 1;
}

/// Returns the messages until the next sample.
std::uint32_t BurstChoice::judge() {
  const std::size_t before = chooser_.incumbent();
  // One or two peers are best reached straight, which takes no measuring to know.
  if (reached_.size() > 2 || before != 0) {
    candidates_.next(chooser_, {burst_, static_cast<double>(reached_.size()), runs_});
    candidates_.explain(chooser_, [&] {
      return fmt::format("bursts of {:.0f} messages to {} PEs", burst_.messages, reached_.size());
    });
  }
  if (chooser_.incumbent() != before) channel_.instance.forget_lanes();
  rest_ = std::min((4 * rest_) + static_cast<std::uint32_t>(burst_.messages) + 1, kLongestRest);
  burst_ = {};
  runs_ = 0;
  last_reached_ = -1;
  reached_.clear();
  state_ = State::resting;
  return rest_;
}

}  // namespace amulet::detail
