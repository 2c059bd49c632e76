// The statistics as JSON, which is also all that the report's page draws from.
#include <algorithm>
#include <cmath>

#include "amulet/runtime/trace/json_text.hpp"
#include "amulet/runtime/trace/summary.hpp"
#include "amulet/runtime/trace/wording.hpp"

namespace amulet::detail {
namespace {

class StatsJson : JsonText {
 public:
  explicit StatsJson(const Summary& summary) : summary_(summary) {}

  std::string write() && {
    const Summary& all = summary_;
    const auto items = [this](const auto& range) {
      return [this, &range] { array(range, [&](const auto& each) { item(each); }); };
    };
    const auto one = [this](const Volume& volume) { return [this, &volume] { item(volume); }; };
    // clang-format off
    object("version", 1,
           "program", all.facts.program,
           "simulated", all.facts.simulated,
           "exit_code", all.facts.exit_code,
           "error", all.facts.error,
           "processes", all.num_pes() / all.facts.pes_per_process,
           "seconds", in_seconds(all.elapsed),
           "imbalance", imbalance_of(all.busy_between(0, all.elapsed)),
           "messages", one(all.messages),
           "forwarded", one(all.forwarded),
           "packets", one(all.packets),
           "relayed", one(all.relayed),
           "migrations", one(all.migrations),
           "hints", items(hints_for(all)),
           "methods", items(all.methods),
           "regions", items(all.regions),
           "strategies", items(all.strategies),
           "sizes", [this] { sizes(); },
           "pes", items(all.pes),
           "balancings", items(all.balancings),
           "balancings_omitted", all.balancings_omitted,
           "group_size", all.group_size,
           "traffic", [this] { traffic(); },
           "timeline", [this] { timeline(); });
    // clang-format on
    return text();
  }

 private:
  void item(const Volume& volume) { object("count", volume.count, "bytes", volume.bytes); }

  void item(const Hint& hint) {
    object("topic", hint.topic, "finding", hint.finding, "advice", hint.advice);
  }

  void item(const MethodSummary& method) {
    const MethodTally& tally = method.tally;
    object("name", method.name, "runtime", !method.own, "calls", tally.calls, "resumptions",
           tally.resumptions, "seconds", in_seconds(tally.time), "longest",
           in_seconds(tally.longest), "messages", tally.sent.count, "bytes", tally.sent.bytes);
  }

  void item(const RegionTally& region) {
    object("name", region.name, "count", region.count, "seconds", in_seconds(region.time),
           "longest", in_seconds(region.longest));
  }

  void item(const std::pair<const std::string, StrategyFigures>& strategy) {
    const auto& [name, used] = strategy;
    object("name", name, "kind", used.kind, "choice", used.choice, "messages", used.messages,
           "bytes", used.bytes, "hops", used.hops, "bundles", used.bundles, "bundle_bytes",
           used.bundle_bytes, "bundle_room", used.bundle_room, "notes", used.notes);
  }

  void item(const PeSummary& pe) {
    const auto [busy, runtime] = pe.usage;
    object("busy", in_seconds(busy), "runtime", in_seconds(runtime), "idle",
           in_seconds(summary_.elapsed - busy - runtime), "messages", pe.sent.count, "bytes",
           pe.sent.bytes, "peers", pe.peers, "queue_peak", pe.queue_high_water, "pool_peak",
           pe.pool_high_water);
  }

  void item(const BalancingSummary& each) {
    object("balancer", each.balancer, "at", in_seconds(each.time), "moved", each.moved, "pinned",
           each.pinned, "imbalance_before", imbalance_of(each.before), "imbalance_after",
           imbalance_of(each.after), "before", each.before, "after", each.after);
  }

  void sizes() {
    array(summary_.sizes, [&](const Volume& volume) {
      if (volume.count == 0) return;
      const std::uint64_t limit = std::uint64_t{1} << (&volume - summary_.sizes.data());
      object("from", limit / 2, "to", limit - 1, "count", volume.count, "bytes", volume.bytes);
    });
  }

  void traffic() {
    const auto matrix = [this](Volume Flow::* kind, std::uint64_t Volume::* amount) {
      return [=, this] {
        array(summary_.traffic, [&](const std::vector<Flow>& row) {
          array(row, [&](const Flow& flow) { value(flow.*kind.*amount); });
        });
      };
    };
    object("messages", matrix(&Flow::all, &Volume::count), "bytes",
           matrix(&Flow::all, &Volume::bytes), "direct_messages",
           matrix(&Flow::direct, &Volume::count), "direct_bytes",
           matrix(&Flow::direct, &Volume::bytes));
  }

  /// For each group of PEs and each bin, the part of the time, to a thousandth.
  std::vector<std::vector<double>> shares(std::int64_t Usage::* kind) const {
    std::vector<std::vector<double>> rows;
    for (int first = 0; first < summary_.num_pes(); first += summary_.group_size) {
      const int count = std::min(summary_.group_size, summary_.num_pes() - first);
      std::vector<double>& row = rows.emplace_back();
      for (std::int64_t start = 0; start < summary_.elapsed; start += summary_.bin_width) {
        std::int64_t time = 0;
        for (const Timeline& each : std::span(summary_.timelines).subspan(first, count)) {
          time += each.bins[row.size()].*kind;
        }
        const std::int64_t width = std::min(summary_.bin_width, summary_.elapsed - start);
        row.push_back(std::round(1000 * ratio_of(time, width * count)) / 1000);
      }
    }
    return rows;
  }

  void timeline() {
    object("bin", in_seconds(summary_.bin_width), "busy", shares(&Usage::busy), "runtime",
           shares(&Usage::runtime));
  }

  const Summary& summary_;
};

}  // namespace

std::string stats_json(const Summary& summary) { return StatsJson(summary).write(); }

}  // namespace amulet::detail
