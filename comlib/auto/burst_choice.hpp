// The choice for messages to single objects outside rounds. Each PE makes its own, by a model of a
// burst that it samples now and then. A sender never learns that one has run, so none is timed.
// Only a stream, which is a long burst to several PEs, gets a strategy. A short burst ends that.
#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>

#include "amulet/comlib/auto/candidates.hpp"

namespace amulet::detail {

class BurstChoice {
 public:
  explicit BurstChoice(comlib::Link& link);

  HopBundles* bundles() const {
    return is_stream_ ? candidates_.bundles(chooser_.incumbent()) : nullptr;
  }
  /// As `Carrier::sample`.
  std::uint32_t sample(int pe, std::size_t bytes);
  /// The PE has run out of work, which ends a burst.
  void note_idle();

 private:
  enum class State : std::uint8_t { resting, awaiting_burst, sampling };

  std::uint32_t judge();

  Channel& channel_;
  Candidates<Scatter> candidates_;
  Chooser chooser_;
  State state_ = State::awaiting_burst;
  bool is_stream_ = false;
  std::uint32_t rest_ = 0;  ///< In messages. It grows with each sample.
  Load burst_;
  double runs_ = 0;
  int last_reached_ = -1;
  boost::unordered_flat_set<int> reached_;
};

}  // namespace amulet::detail
