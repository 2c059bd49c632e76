// Merging and hints, on recordings that are made up so that no test depends on a clock.
#include "amulet/runtime/trace/summary.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

constexpr int kShift = 20;
constexpr std::int64_t kBin = std::int64_t{1} << kShift;
constexpr std::int64_t kRun = 100 * kBin;

void tick(Pe& /*pe*/, const Message& /*message*/) {}

/// A PE that is busy for these percentages of the run's two halves.
Recording busy_for(int first_half, int second_half, int runtime = 0) {
  Recording recording{.end = kRun, .timeline = {kShift, std::vector<Usage>(128)}};
  for (int bin = 0; bin < 100; ++bin) {
    recording.timeline.bins[bin] = {kBin * (bin < 50 ? first_half : second_half) / 100,
                                    kBin * runtime / 100};
  }
  recording.flows.resize(2);
  return recording;
}

MethodTally ticks(std::uint64_t count, std::int64_t time_each, std::uint64_t bytes_each) {
  const HandlerNumbering numbering;
  return {.handler = handler_of<Raw<&tick>>.id,
          .calls = count,
          .time = static_cast<std::int64_t>(count) * time_each,
          .sent = {count, count * bytes_each}};
}

std::string advice(const std::vector<Recording>& recordings, bool simulated = false) {
  std::string text;
  for (const Hint& hint : hints_for(Summary({.simulated = simulated}, recordings))) {
    text += hint.topic + ": " + hint.finding + ' ' + hint.advice + '\n';
  }
  return text;
}

void check_one_hint(const std::vector<Recording>& recordings, const std::string& start) {
  const std::string text = advice(recordings);
  CHECK(text.substr(0, start.size()) == start);
  CHECK(std::ranges::count(text, '\n') == 1);
}

TEST_CASE("timelines of different widths are brought to the same bins") {
  Recording early = busy_for(100, 0);
  early.timeline.shift = kShift - 2;
  for (Usage& bin : early.timeline.bins) bin.busy /= 4;
  early.end = kRun / 4;
  const Summary summary({}, std::vector{early, busy_for(0, 50)});
  CHECK(summary.bin_width == kBin);
  REQUIRE(summary.timelines[0].bins.size() == 100);
  for (int bin = 0; bin < 100; ++bin) {
    CHECK(summary.timelines[0].bins[bin].busy == (bin < 12 ? kBin : (bin == 12) * kBin / 2));
    CHECK(summary.timelines[1].bins[bin].busy == (bin < 50 ? 0 : kBin / 2));
  }
}

TEST_CASE("a healthy run gets no hint") {
  std::vector recordings{busy_for(90, 90, 5), busy_for(80, 80, 5)};
  recordings[0].methods = {ticks(20'000, 5000, 4096)};
  recordings[0].packets.count = 20'000;
  CHECK(advice(recordings).empty());
}

TEST_CASE("an uneven load is named, unless times are modelled") {
  const std::vector recordings{busy_for(20, 20), busy_for(80, 80)};
  check_one_hint(recordings,
                 "imbalance: The load is uneven: PE 1 was busy 80% of the time, 1.60 times");
  CHECK(advice(recordings, true).empty());
}

TEST_CASE("a balancing is judged by what was measured after it, not by what it promised") {
  const auto balanced = [](int first, int second) {
    std::vector recordings{busy_for(100, first), busy_for(0, second)};
    for (Recording& each : recordings) each.balancings = {{1, "refine", kRun / 2, 1, 1, 2, 3}};
    return recordings;
  };
  check_one_hint(balanced(90, 90),
                 "balanced: Balancing evened the load: the busiest PE went from 2.00 to 1.00 times "
                 "the mean. PEs were busy 50% of the time before the first balancing, and 90%");
  check_one_hint(balanced(90, 10), "imbalance: The load is uneven after the last balancing: PE 0");
  CHECK(advice(balanced(90, 10)).find("6 elements were pinned") != std::string::npos);
}

TEST_CASE("short methods are too fine only if the runtime's share is large") {
  std::vector recordings{busy_for(40, 40, 60), busy_for(40, 40, 60)};
  recordings[0].methods = {ticks(1'000'000, 80, 8)};
  check_one_hint(recordings, "grain: The grain is too fine: tick ran 1,000,000 times for 80 ns");
  recordings[0].timeline = recordings[1].timeline = busy_for(90, 90, 10).timeline;
  CHECK(advice(recordings).empty());
}

TEST_CASE("streaming is suggested only for small messages that are not bundled already") {
  std::vector recordings{busy_for(90, 90), busy_for(90, 90)};
  recordings[0].methods = {ticks(20'000, 5000, 8)};
  recordings[0].packets.count = 10'000;
  check_one_hint(recordings, "streaming: Small messages travel almost alone: tick got 20,000 of 8");
  recordings[0].packets.count = 1000;
  CHECK(advice(recordings).empty());
}

TEST_CASE("waiting, forwarding and deep queues each get their hint") {
  check_one_hint({busy_for(10, 10), busy_for(30, 30)},
                 "waiting: Every PE was idle for at least 70%");
  std::vector recordings{busy_for(90, 90), busy_for(90, 90)};
  recordings[1].queue_high_water = std::uint64_t{1} << 30;
  check_one_hint(recordings, "buffers: Messages piled up: 1.00 GiB waited on PE 1.");
  recordings[1].queue_high_water = 0;
  recordings[0].methods = {ticks(4000, 5000, 8)};
  recordings[1].forwarded.count = 3000;
  check_one_hint(recordings, "forwarding: Messages chase their elements: 3,000 extra hops");
}

}  // namespace
}  // namespace amulet::detail
