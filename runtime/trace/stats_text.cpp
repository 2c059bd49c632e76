// The tables that +stats prints.
#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "amulet/runtime/trace/summary.hpp"
#include "amulet/runtime/trace/wording.hpp"

namespace amulet::detail {
namespace {

constexpr std::size_t kTopRows = 10;

class StatsText {
 public:
  explicit StatsText(const Summary& summary) : summary_(summary) {}

  std::string write() && {
    line("amulet: statistics of {}: {} on {} PE{}", summary_.facts.program,
         time_text(summary_.elapsed), count_text(summary_.num_pes()),
         summary_.num_pes() == 1 ? "" : "s");
    if (summary_.facts.simulated) line("Simulated: all times are modelled, not measured.");
    pes();
    methods("time", [](const MethodTally& tally) { return tally.time; });
    methods("count", [](const MethodTally& tally) { return tally.calls; });
    methods("bytes", [](const MethodTally& tally) { return tally.sent.bytes; });
    regions();
    strategies();
    balancings();
    totals();
    for (const Hint& hint : hints_for(summary_)) {
      line("\nHint: {}\n      {}", hint.finding, hint.advice);
    }
    return std::move(text_);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  void pes() {
    line("\n{:>7} {:>7} {:>7} {:>7} {:>13} {:>10} {:>10} {:>10}", "PE", "busy", "runtime", "idle",
         "messages", "bytes", "queue peak", "pool peak");
    PeSummary all{.usage = summary_.usage, .sent = summary_.messages};
    for (int rank = 0; rank < summary_.num_pes(); ++rank) {
      const PeSummary& pe = summary_.pes[rank];
      pe_row(std::to_string(rank), pe, 1);
      all.queue_high_water = std::max(all.queue_high_water, pe.queue_high_water);
      all.pool_high_water = std::max(all.pool_high_water, pe.pool_high_water);
    }
    if (summary_.num_pes() > 1) pe_row("all", all, summary_.num_pes());
  }

  void pe_row(std::string_view label, const PeSummary& pe, int count) {
    const auto percent = [&](std::int64_t time) {
      return 100 * ratio_of(time, summary_.elapsed * count);
    };
    line("{:>7} {:6.1f}% {:6.1f}% {:6.1f}% {:>13} {:>10} {:>10} {:>10}", label,
         percent(pe.usage.busy), percent(pe.usage.runtime),
         percent((summary_.elapsed * count) - pe.usage.busy - pe.usage.runtime),
         count_text(pe.sent.count), size_text(pe.sent.bytes), size_text(pe.queue_high_water),
         size_text(pe.pool_high_water));
  }

  void methods(std::string_view order, const auto& amount_of) {
    std::vector<const MethodSummary*> top;
    for (const MethodSummary& method : summary_.methods) {
      if (amount_of(method.tally) != 0) top.push_back(&method);
    }
    if (top.empty()) return;
    std::ranges::stable_sort(top, std::greater{},
                             [&](const MethodSummary* each) { return amount_of(each->tally); });
    top.resize(std::min(top.size(), kTopRows));
    line("\n{:>10} {:>13} {:>10} {:>13} {:>10}  top methods by {}", "time", "calls", "a call",
         "messages", "bytes", order);
    for (const MethodSummary* method : top) {
      const MethodTally& tally = method->tally;
      const auto if_own = [&](const std::string& text) { return method->own ? text : "-"; };
      line("{:>10} {:>13} {:>10} {:>13} {:>10}  {}{}", if_own(time_text(tally.time)),
           if_own(count_text(tally.calls)), if_own(time_text(ratio_of(tally.time, tally.calls))),
           count_text(tally.sent.count), size_text(tally.sent.bytes), method->name,
           method->own ? "" : " (runtime)");
    }
  }

  void regions() {
    if (summary_.regions.empty()) return;
    line("\n{:>10} {:>13} {:>10} {:>13}  region", "time", "count", "mean", "longest");
    for (const RegionTally& region : summary_.regions) {
      line("{:>10} {:>13} {:>10} {:>13}  {}", time_text(region.time), count_text(region.count),
           time_text(ratio_of(region.time, region.count)), time_text(region.longest), region.name);
    }
  }

  void strategies() {
    if (summary_.strategies.empty()) return;
    line("\n{:>13} {:>10} {:>13} {:>11} {:>10} {:>5}  strategy", "messages", "bytes", "hops",
         "bundles", "a bundle", "full");
    for (const auto& [name, used] : summary_.strategies) {
      const double full = 100 * ratio_of(used.bundle_bytes, used.bundle_room);
      line("{:>13} {:>10} {:>13} {:>11} {:>10} {:>5}  {}: {}{}{}{}", count_text(used.messages),
           size_text(used.bytes), count_text(used.hops), count_text(used.bundles),
           size_text(ratio_of(used.bundle_bytes, used.bundles)),
           used.bundle_room == 0 ? "-" : fmt::format("{:.0f}%", full), name, used.kind,
           used.choice.empty() ? "" : "; ", used.choice,
           used.notes == 0 ? "" : fmt::format("; {} notes for rounds", count_text(used.notes)));
    }
  }

  void balancings() {
    if (summary_.balancings.empty()) return;
    line("\n{:>10} {:>7} {:>7} {:>10} {:>10}  balancing (largest load over the mean)", "at",
         "before", "after", "moved", "pinned");
    for (const BalancingSummary& each : summary_.balancings) {
      line("{:>10} {:7.2f} {:7.2f} {:>10} {:>10}  {}", time_text(each.time),
           imbalance_of(each.before), imbalance_of(each.after), count_text(each.moved),
           count_text(each.pinned), each.balancer);
    }
    if (summary_.balancings_omitted == 0) return;
    line("{} more, from the middle of the run, are left out.",
         count_text(summary_.balancings_omitted));
  }

  void totals() {
    line("\n{:>13} {:>10}  in all", "count", "bytes");
    for (const auto& [label, volume] : {std::pair("messages", summary_.messages),
                                        {"forwarded", summary_.forwarded},
                                        {"packets", summary_.packets},
                                        {"relayed", summary_.relayed},
                                        {"migrations", summary_.migrations}}) {
      line("{:>13} {:>10}  {}", count_text(volume.count), size_text(volume.bytes), label);
    }
  }

  const Summary& summary_;
  std::string text_;
};

}  // namespace

std::string stats_text(const Summary& summary) { return StatsText(summary).write(); }

}  // namespace amulet::detail
