// The choice for rounds, which all PEs must make alike.
//
// PE 0 times the rounds as its own sources end them, and sends a plan for each block down the PE
// tree, a round before the block's first is begun. A PE begins no exchange that it has no plan for.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "amulet/comlib/auto/candidates.hpp"

namespace amulet::detail {

class RoundChoice {
 public:
  explicit RoundChoice(comlib::Link& link);

  /// Those of the next round.
  HopBundles* bundles() const { return candidates_.bundles(holder_); }
  /// As `Carrier::begin_exchange`.
  bool begin_exchange(std::uint64_t round, const Load& load);
  void take_plan(Bytes head);
  bool lacks_plan() const { return begun_ < ended_; }
  /// The link's timer has rung.
  void stop_waiting_for_plan();

 private:
  struct Plan {
    std::uint64_t first = 0;  ///< Rounds.
    std::uint64_t last = 0;
    std::uint64_t candidate = 0;
  };

  void steer(std::uint64_t round, const Load& load);
  void adopt(const Plan& plan);
  const Plan* next_plan() const;
  bool catch_up();

  Channel& channel_;
  Instance& instance_;
  Candidates<Scatter> candidates_;
  std::vector<int> children_;
  std::map<std::uint64_t, Plan> plans_;  ///< By first round, for those yet to be begun.
  std::size_t holder_ = 0;
  std::uint64_t ended_ = 0;
  std::uint64_t begun_ = 0;

  // On PE 0.
  std::map<std::pair<int, int>, Chooser> choosers_;  ///< By the magnitudes of a round's load.
  Chooser* planner_ = nullptr;                       ///< Of the latest plan.
  Plan latest_;
  Duration latest_began_{};
  Load sent_;  ///< Since that plan was made, in so many rounds.
  double rounds_sent_ = 0;
};

}  // namespace amulet::detail
