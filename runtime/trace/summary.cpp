// Merges the PEs' recordings.
#include "amulet/runtime/trace/summary.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "amulet/runtime/trace/wording.hpp"

namespace amulet::detail {
namespace {

void add_tally(MethodTally& sum, const MethodTally& part) {
  sum.calls += part.calls;
  sum.resumptions += part.resumptions;
  sum.time += part.time;
  sum.longest = std::max(sum.longest, part.longest);
  sum.sent += part.sent;
}

std::vector<MethodSummary> merge_methods(std::span<const Recording> recordings) {
  std::map<HandlerId, MethodTally> by_handler;
  for (const Recording& recording : recordings) {
    for (const MethodTally& part : recording.methods) add_tally(by_handler[part.handler], part);
  }
  std::map<std::string, MethodSummary> by_name;
  for (const auto& [id, tally] : by_handler) {
    const Handler& handler = handler_with_id(id);
    const std::string name = display_name(handler);
    MethodSummary& method = by_name[name];
    method.name = name;
    method.own = method.own || is_direct(handler) || tally.calls + tally.resumptions != 0;
    add_tally(method.tally, tally);
  }
  std::vector<MethodSummary> methods;
  for (auto& [name, method] : by_name) methods.push_back(std::move(method));
  std::ranges::stable_sort(methods, std::greater{}, [](const MethodSummary& method) {
    return std::pair(method.tally.time, method.tally.sent.bytes);
  });
  return methods;
}

std::vector<RegionTally> merge_regions(std::span<const Recording> recordings) {
  std::map<std::string, RegionTally> by_name;
  for (const Recording& recording : recordings) {
    for (const RegionTally& part : recording.regions) {
      RegionTally& sum = by_name[part.name];
      sum = {part.name, sum.count + part.count, sum.time + part.time,
             std::max(sum.longest, part.longest)};
    }
  }
  std::vector<RegionTally> regions;
  for (auto& [name, region] : by_name) regions.push_back(std::move(region));
  std::ranges::stable_sort(regions, std::greater{}, &RegionTally::time);
  return regions;
}

std::map<std::string, StrategyFigures> merge_strategies(std::span<const Recording> recordings) {
  std::map<std::string, StrategyFigures> strategies;
  for (const Recording& recording : recordings) {
    for (const auto& [name, part] : recording.strategies) {
      StrategyFigures& sum = strategies[name];
      if (sum.kind.empty()) sum.kind = part.kind;
      if (part.choice.size() > sum.choice.size()) sum.choice = part.choice;  // The fullest reason.
      sum.messages += part.messages;
      sum.bytes += part.bytes;
      sum.hops += part.hops;
      sum.bundles += part.bundles;
      sum.bundle_bytes += part.bundle_bytes;
      sum.bundle_room += part.bundle_room;
      sum.notes += part.notes;
    }
  }
  return strategies;
}

std::vector<BalancingSummary> merge_balancings(std::span<const Recording> recordings) {
  std::map<std::uint64_t, BalancingSummary> by_serial;
  std::map<std::uint64_t, std::size_t> parts;
  for (std::size_t pe = 0; pe < recordings.size(); ++pe) {
    for (const BalancingFigures& part : recordings[pe].balancings) {
      BalancingSummary& sum = by_serial[part.serial];
      ++parts[part.serial];
      sum.before.resize(recordings.size());
      sum.after.resize(recordings.size());
      if (sum.balancer.empty()) sum.balancer = part.balancer;
      sum.time = std::max(sum.time, part.nanoseconds);
      sum.moved += part.moved;
      sum.pinned += part.pinned;
      sum.before[pe] = part.load_before;
      sum.after[pe] = part.load_after;
    }
  }
  std::vector<BalancingSummary> balancings;
  for (auto& [serial, balancing] : by_serial) {
    // The job may have ended in the middle of a balancing, which only some PEs then recorded.
    if (parts[serial] == recordings.size()) balancings.push_back(std::move(balancing));
  }
  std::ranges::stable_sort(balancings, {}, &BalancingSummary::time);
  return balancings;
}

std::vector<Timeline> align_timelines(std::span<const Recording> recordings, std::int64_t elapsed) {
  int shift = 0;
  for (const Recording& recording : recordings) shift = std::max(shift, recording.timeline.shift);
  while (std::cmp_greater_equal(elapsed >> shift, recordings[0].timeline.bins.size())) ++shift;
  std::vector<Timeline> timelines;
  for (const Recording& recording : recordings) {
    Timeline& timeline = timelines.emplace_back(recording.timeline);
    while (timeline.shift < shift) timeline.coarsen();
    timeline.bins.resize(((elapsed - 1) >> shift) + 1);
  }
  return timelines;
}

}  // namespace

Summary::Summary(RunFacts facts, std::span<const Recording> recordings)
    : facts(std::move(facts)),
      methods(merge_methods(recordings)),
      regions(merge_regions(recordings)),
      sizes(recordings[0].sizes.size()),
      strategies(merge_strategies(recordings)),
      balancings(merge_balancings(recordings)),
      balancings_omitted(recordings[0].balancings_omitted),
      group_size(1 << group_shift(static_cast<int>(recordings.size()))),
      traffic(recordings[0].flows.size(), std::vector<Flow>(recordings[0].flows.size())) {
  for (const Recording& recording : recordings) {
    std::vector<Flow>& row = traffic[pes.size() / group_size];
    PeSummary& pe = pes.emplace_back(PeSummary{.peers = recording.peers,
                                               .queue_high_water = recording.queue_high_water,
                                               .pool_high_water = recording.pool_high_water});
    for (const Usage& bin : recording.timeline.bins) pe.usage += bin;
    for (const MethodTally& method : recording.methods) pe.sent += method.sent;
    for (std::size_t i = 0; i < sizes.size(); ++i) sizes[i] += recording.sizes[i];
    for (std::size_t to = 0; to < row.size(); ++to) {
      row[to].all += recording.flows[to].all;
      row[to].direct += recording.flows[to].direct;
    }
    elapsed = std::max(elapsed, recording.end);
    usage += pe.usage;
    messages += pe.sent;
    forwarded += recording.forwarded;
    packets += recording.packets;
    relayed += recording.relayed;
    migrations += recording.migrations;
  }
  timelines = align_timelines(recordings, elapsed);
  bin_width = timelines[0].width();
}

std::vector<double> Summary::busy_between(std::int64_t from, std::int64_t to) const {
  std::vector<double> busy;
  for (const Timeline& timeline : timelines) {
    std::int64_t sum = 0;
    for (std::size_t bin = 0; bin < timeline.bins.size(); ++bin) {
      const std::int64_t start = static_cast<std::int64_t>(bin) * bin_width;
      const std::int64_t middle = std::midpoint(start, std::min(start + bin_width, elapsed));
      if (middle >= from && middle < to) sum += timeline.bins[bin].busy;
    }
    busy.push_back(in_seconds(sum));
  }
  return busy;
}

double imbalance_of(std::span<const double> loads) {
  const double total = std::reduce(loads.begin(), loads.end());
  return total > 0 ? std::ranges::max(loads) * static_cast<double>(loads.size()) / total : 1;
}

}  // namespace amulet::detail
