// Advice in plain words. Each hint quotes the figures that set it off.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "amulet/runtime/trace/summary.hpp"
#include "amulet/runtime/trace/wording.hpp"

namespace amulet::detail {
namespace {

constexpr double kUneven = 1.25;
/// Fewer nanoseconds or messages than these say too little about a program to base a hint on.
constexpr std::int64_t kLeastTime = 10'000'000;
constexpr std::uint64_t kLeastCount = 10'000;
constexpr double kFineGrain = 2000;
constexpr double kSmallMessage = 256;
constexpr double kLargeBroadcast = 256 << 10;
constexpr std::uint64_t kDeepQueue = std::uint64_t{256} << 20;

/// A simulated method takes the same time whatever it does, so times there support no advice.
bool long_enough(const Summary& summary, std::int64_t span) {
  return !summary.facts.simulated && span >= kLeastTime;
}

std::optional<Hint> imbalance_hint(const Summary& summary) {
  const bool balanced = !summary.balancings.empty();
  const std::int64_t from = balanced ? summary.balancings.back().time : 0;
  const std::int64_t span = summary.elapsed - from;
  if (!long_enough(summary, span) || span < summary.elapsed / 10) return std::nullopt;
  const std::vector<double> busy = summary.busy_between(from, summary.elapsed);
  const auto busiest = std::ranges::max_element(busy);
  const double share = std::min(*busiest / in_seconds(span), 1.0);
  const double imbalance = imbalance_of(busy);
  if (imbalance < kUneven || share < 0.5) return std::nullopt;
  Hint hint{"imbalance",
            fmt::format("The load is uneven{}: PE {} was busy {:.0f}% of the time, {:.2f} times "
                        "the mean.",
                        balanced ? " after the last balancing" : "", busiest - busy.begin(),
                        100 * share, imbalance),
            "Try +balance-every SECONDS, or co_await amulet::balance() between steps, with "
            "several elements for each PE."};
  if (balanced && summary.balancings.back().pinned != 0) {
    hint.advice = fmt::format("{} elements were pinned. Balance when no coroutine is live in them.",
                              count_text(summary.balancings.back().pinned));
  } else if (balanced) {
    hint.advice = "Balance more often, try +balancer greedy, or make the elements smaller.";
  }
  return hint;
}

std::optional<Hint> balanced_hint(const Summary& summary) {
  if (summary.balancings.empty()) return std::nullopt;
  const std::int64_t first = summary.balancings.front().time;
  const std::int64_t rest = summary.elapsed - first;
  if (!long_enough(summary, std::min(first, rest))) return std::nullopt;
  const std::vector<double> before = summary.busy_between(0, first);
  const std::vector<double> after = summary.busy_between(first, summary.elapsed);
  const auto percent = [&](const std::vector<double>& busy, std::int64_t span) {
    const double mean = std::reduce(busy.begin(), busy.end()) / summary.num_pes();
    return 100 * std::min(mean / in_seconds(span), 1.0);
  };
  const double was = imbalance_of(before);
  const double is = imbalance_of(after);
  if (was < kUneven || is - 1 > (was - 1) / 2) return std::nullopt;
  return Hint{"balanced",
              fmt::format("Balancing evened the load: the busiest PE went from {:.2f} to {:.2f} "
                          "times the mean.",
                          was, is),
              fmt::format("PEs were busy {:.0f}% of the time before the first balancing, and "
                          "{:.0f}% after it.",
                          percent(before, first), percent(after, rest))};
}

std::optional<Hint> grain_hint(const Summary& summary) {
  const auto runs_of = [](const MethodSummary& method) {
    return method.tally.calls + method.tally.resumptions;
  };
  const std::int64_t working = summary.usage.busy + summary.usage.runtime;
  if (summary.methods.empty() || !long_enough(summary, working)) return std::nullopt;
  const MethodSummary& method = *std::ranges::max_element(summary.methods, {}, runs_of);
  const double mean = ratio_of(method.tally.time, runs_of(method));
  const double overhead = ratio_of(summary.usage.runtime, working);
  if (runs_of(method) < kLeastCount || mean > kFineGrain || overhead < 0.25) return std::nullopt;
  return Hint{
      "grain",
      fmt::format("The grain is too fine: {} ran {} times for {} each, and the runtime "
                  "took {:.0f}% of the time that was not idle, measuring included.",
                  method.name, count_text(runs_of(method)), time_text(mean), 100 * overhead),
      "Give each message more work: larger elements, or many items in one call."};
}

std::optional<Hint> waiting_hint(const Summary& summary) {
  if (!long_enough(summary, summary.elapsed) || summary.num_pes() == 1) return std::nullopt;
  double least_idle = 1;
  for (const PeSummary& pe : summary.pes) {
    const double working = ratio_of(pe.usage.busy + pe.usage.runtime, summary.elapsed);
    least_idle = std::min(least_idle, 1 - working);
  }
  if (least_idle < 0.5) return std::nullopt;
  return Hint{"waiting",
              fmt::format("Every PE was idle for at least {:.0f}% of the run.", 100 * least_idle),
              "They wait for each other, or for timers. More elements for each PE, or fewer "
              "barriers, would overlap the waits; +trace FILE shows where they are."};
}

std::optional<Hint> streaming_hint(const Summary& summary) {
  const MethodSummary* commonest = nullptr;
  for (const MethodSummary& method : summary.methods) {
    if (!method.own) continue;
    if (!commonest || method.tally.sent.count > commonest->tally.sent.count) commonest = &method;
  }
  if (commonest == nullptr) return std::nullopt;
  const Volume& sent = commonest->tally.sent;
  const double size = ratio_of(sent.bytes, sent.count);
  const double per_packet = ratio_of(summary.messages.count, summary.packets.count);
  if (sent.count < std::max(kLeastCount, 100 * summary.pes.size()) ||
      sent.count < summary.messages.count / 2 || size > kSmallMessage || per_packet == 0 ||
      per_packet > 4) {
    return std::nullopt;
  }
  double peers = 0;
  for (const PeSummary& pe : summary.pes) peers += ratio_of(pe.peers, summary.num_pes());
  return Hint{
      "streaming",
      fmt::format("Small messages travel almost alone: {} got {} of {} each, with "
                  "{:.1f} messages to a packet, and a PE sent to {:.0f} others.",
                  commonest->name, count_text(sent.count), size_text(size), per_packet, peers),
      fmt::format("If no sender waits for each one, try the streaming strategy on it{}; "
                  "+via help says how.",
                  peers >= 32 ? ", with router=mesh2d" : "")};
}

std::optional<Hint> pipeline_hint(const Summary& summary) {
  const auto down = std::ranges::find(summary.methods, "broadcast_down", &MethodSummary::name);
  if (down == summary.methods.end() || summary.num_pes() < 8) return std::nullopt;
  if (summary.relayed.bytes >= down->tally.sent.bytes) return std::nullopt;  // They have one.
  const Volume& sent = down->tally.sent;
  const double size = ratio_of(sent.bytes, sent.count);
  if (size < kLargeBroadcast || summary.facts.pes_per_process == summary.num_pes()) {
    return std::nullopt;
  }
  return Hint{"pipeline",
              fmt::format("Broadcasts are large: {} hops of {} each, and a PE waits for a whole "
                          "one before it passes it on.",
                          count_text(sent.count), size_text(size)),
              "Try the pipeline strategy; +via help says how."};
}

std::optional<Hint> forwarding_hint(const Summary& summary) {
  const double share = ratio_of(summary.forwarded.count, summary.messages.count);
  if (summary.forwarded.count < kLeastCount / 10 || share < 0.2) return std::nullopt;
  return Hint{"forwarding",
              fmt::format("Messages chase their elements: {} extra hops for {} messages.",
                          count_text(summary.forwarded.count), count_text(summary.messages.count)),
              "Migrate less often, or give the array a map that puts elements where they stay."};
}

std::optional<Hint> queue_hint(const Summary& summary) {
  const auto deepest = std::ranges::max_element(summary.pes, {}, &PeSummary::queue_high_water);
  if (deepest->queue_high_water < kDeepQueue) return std::nullopt;
  return Hint{"buffers",
              fmt::format("Messages piled up: {} waited on PE {}.",
                          size_text(static_cast<double>(deepest->queue_high_water)),
                          deepest - summary.pes.begin()),
              "Have the producer co_await amulet::throttle() as it sends."};
}

}  // namespace

std::vector<Hint> hints_for(const Summary& summary) {
  std::vector<Hint> hints;
  for (const auto rule : {balanced_hint, imbalance_hint, grain_hint, waiting_hint, streaming_hint,
                          pipeline_hint, forwarding_hint, queue_hint}) {
    if (std::optional<Hint> hint = rule(summary)) hints.push_back(std::move(*hint));
  }
  return hints;
}

}  // namespace amulet::detail
