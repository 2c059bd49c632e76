// The whole job's figures, from which the statistics and the report are written.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "amulet/runtime/trace/recording.hpp"

namespace amulet::detail {

struct RunFacts {
  std::string program;
  int pes_per_process = 1;
  bool simulated = false;
  int exit_code = 0;
  std::string error;
};

struct PeSummary {
  Usage usage;
  Volume sent;
  std::uint64_t peers = 0;
  std::uint64_t queue_high_water = 0;
  std::uint64_t pool_high_water = 0;
};

/// The sum over all the handlers that have the same display name.
struct MethodSummary {
  std::string name;
  bool own = false;  ///< The program's, and not one of the runtime's messages.
  MethodTally tally;
};

struct BalancingSummary {
  std::string balancer;
  std::int64_t time = 0;
  std::uint64_t moved = 0;
  std::uint64_t pinned = 0;
  std::vector<double> before;  ///< Each PE's load, in seconds.
  std::vector<double> after;
};

struct Hint {
  std::string topic;
  std::string finding;
  std::string advice;
};

struct Summary {
  Summary(RunFacts facts, std::span<const Recording> recordings);

  int num_pes() const { return static_cast<int>(pes.size()); }
  /// Each PE's busy seconds between two times, to the nearest bins.
  std::vector<double> busy_between(std::int64_t from, std::int64_t to) const;

  RunFacts facts;
  std::int64_t elapsed = 1;
  Usage usage;
  std::vector<PeSummary> pes;
  std::vector<MethodSummary> methods;  ///< By falling time, and then bytes.
  std::vector<RegionTally> regions;    ///< By falling time.
  Volume messages;
  Volume forwarded;
  Volume packets;
  Volume relayed;
  Volume migrations;
  std::vector<Volume> sizes;
  std::map<std::string, StrategyFigures> strategies;
  std::vector<BalancingSummary> balancings;
  std::uint64_t balancings_omitted = 0;

  int group_size = 1;
  std::vector<std::vector<Flow>> traffic;  ///< From group, to group.
  std::int64_t bin_width = 1;
  std::vector<Timeline> timelines;  ///< Each PE's, all with the same bins, which end at `elapsed`.
};

/// The largest load divided by the mean, or 1 if all are 0.
double imbalance_of(std::span<const double> loads);

/// What the figures suggest, the most important first.
std::vector<Hint> hints_for(const Summary& summary);

std::string stats_text(const Summary& summary);
/// The JSON has no line breaks.
std::string stats_json(const Summary& summary);
/// The self-contained HTML page that +report writes.
std::string report_page(const Summary& summary);

}  // namespace amulet::detail
