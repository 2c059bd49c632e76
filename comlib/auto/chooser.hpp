// Picks among candidates for traffic that repeats: by a model at first, and then by their times.
//
// The traffic comes in blocks of repeats, most of which go to the incumbent. Another gets a block
// if it is expected to be clearly faster, or else when a small share of the time so far has paid
// for what it is expected to lose. It takes over by winning two such trials in a row, or one by
// far. Each change widens the margin for the next.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace amulet::detail {

class Chooser {
 public:
  struct Block {
    std::size_t candidate = 0;
    int repeats = 1;
  };

  /// Candidate 0 gets the first `patience` blocks, of one repeat each, whatever the model says.
  Chooser(std::size_t candidates, int patience) : records_(candidates), patience_(patience) {}

  /// `modelled` has the seconds that a repeat should take with each candidate.
  Block next(std::vector<double> modelled);
  /// A block's repeats took so many seconds each. Blocks that nobody times follow the model.
  void timed(const Block& block, double each);

  std::size_t incumbent() const { return incumbent_; }
  /// The incumbent, and why it is.
  std::string reason(std::span<const std::string> names) const;

 private:
  struct Record {
    double relative = 0;  ///< Its last time over the incumbent's, or 0 if it has none.
    int trials = 0;
    bool has_won = false;  ///< Its last trial.
  };

  /// Disturbances only ever add to a time, so this is the least of the last few.
  double incumbents_time() const;
  double expected_ratio(std::size_t candidate) const;
  std::size_t pick_challenger(double block_time);
  void judge_trial(std::size_t candidate, double each, double block_time);

  std::vector<Record> records_;
  std::vector<double> modelled_;
  int patience_;
  int blocks_ = 0;  ///< Up to a limit.
  std::size_t incumbent_ = 0;
  std::array<double, 3> recent_{};  ///< The incumbent's times.
  std::size_t samples_ = 0;
  double time_at_last_trial_ = 0;
  double savings_ = 0;  ///< In seconds, for trials.
  double margin_ = 0.08;
  bool last_was_trial_ = false;
};

}  // namespace amulet::detail
