// Joins the runs of a scan, and computes their prefixes.
#include "amulet/runtime/collectives/scan_runs.hpp"

#include <algorithm>
#include <numeric>

namespace amulet::detail {
namespace {

void extend(PartialResult& sum, const ScanRun& run) {
  auto value = unpack<PartialResult>(run.value);
  sum.merge(value);
}

}  // namespace

std::vector<std::size_t> ScanRuns::order() const {
  std::vector<std::size_t> order(runs_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return runs_[i].first; });
  return order;
}

std::vector<ScanRun> ScanRuns::joined() const {
  std::vector<ScanRun> joined;
  PartialResult sum;
  for (const std::size_t i : order()) {
    if (joined.empty() || joined.back().end != runs_[i].first) {
      if (!joined.empty()) joined.back().value = pack(std::exchange(sum, {}));
      joined.push_back({.first = runs_[i].first, .value = {}});
    }
    joined.back().end = runs_[i].end;
    extend(sum, runs_[i]);
  }
  if (!joined.empty()) joined.back().value = pack(sum);
  return joined;
}

std::vector<PackedPartial> ScanRuns::prefixes(const std::vector<PackedPartial>& of_joined) const {
  std::vector<PackedPartial> prefixes(runs_.size());
  auto next_joined = of_joined.begin();
  const ScanRun* previous = nullptr;
  PartialResult sum;
  for (const std::size_t i : order()) {
    if (previous != nullptr && previous->end == runs_[i].first) {
      extend(sum, *previous);
    } else {
      sum = unpack<PartialResult>(*next_joined++);
    }
    prefixes[i] = pack(sum);
    previous = &runs_[i];
  }
  return prefixes;
}

std::vector<PackedPartial> ScanRuns::prefixes_at_root(std::string& error) const {
  std::vector<PackedPartial> prefixes(runs_.size());
  PartialResult sum;
  for (const std::size_t i : order()) {
    prefixes[i] = pack(sum);
    extend(sum, runs_[i]);
  }
  error = std::move(sum.error);
  return prefixes;
}

}  // namespace amulet::detail
