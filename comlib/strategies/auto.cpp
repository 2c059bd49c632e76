// Auto: runs the other strategies as branches, and gives traffic to the one that models best.
//
// The origin chooses for each multicast, and for each burst of single messages by the burst before.
// All PEs choose alike for a round, by the summary of the round before.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "amulet/comlib/strategies.hpp"
#include "amulet/runtime/machine/quiet_floats.hpp"

namespace amulet::comlib {
namespace {

struct Workload {
  Costs costs;
  double size = 0;      ///< Of one message, in bytes.
  double pes = 0;       ///< That one PE sends to.
  double messages = 0;  ///< That one PE sends.
};

struct Candidate {
  std::string name;
  Link* link;
  std::function<double(const Workload&)> seconds;
};

/// What a small parcel takes in a bundle, besides its own bytes.
constexpr double kModelledFraming = 32;

/// From a sender's first of `count` transmissions until the last has arrived.
double time_to_send(const Costs& costs, double count, double size) {
  const double on_link = size * costs.per_byte;
  return costs.overhead + on_link + ((count - 1) * std::max(costs.overhead, on_link)) +
         costs.latency;
}

/// Follows the largest slice down a tree. Its last sibling is nearly as large, and leaves last.
double tree_time(const Costs& costs, double pes, double degree, double size) {
  double total = 0;
  for (; pes >= 1; pes = std::floor(pes / degree + 0.5) - 1) {
    total += time_to_send(costs, std::min(degree, pes), size);
  }
  return total;
}

double fragmented_time(const Workload& work, double degree, double fragment) {
  const double cuts = std::max(std::floor(work.size / fragment), 1.0);
  const double size = work.size / cuts;
  const double first = degree == 1 ? work.pes * time_to_send(work.costs, 1, size)
                                   : tree_time(work.costs, work.pes, degree, size);
  return first + ((cuts - 1) * std::min(degree, work.pes) *
                  std::max(work.costs.overhead, size * work.costs.per_byte));
}

/// Every PE sends the same load. Marked stages use every link; others only those with messages.
std::function<double(const Workload&)> routed_model(Router router, const Link& link, bool marked,
                                                    double wait) {
  const RoutingTable table(router, link.topology(), 0);
  std::vector<double> links;
  for (int stage = 0; stage < table.stages(); ++stage) {
    links.push_back(static_cast<double>(table.senders(stage)));
  }
  return [links, marked = marked && links.size() > 1, wait](const Workload& work) {
    double total = 0;
    for (const double all : links) {
      if (all == 0) continue;
      const double used = marked ? all : std::clamp(work.pes, 1.0, all);
      const double bytes = work.messages * (work.size + kModelledFraming) * all / (all + 1);
      total += wait + time_to_send(work.costs, used, bytes / used);
    }
    return total;
  };
}

class AutoStrategy final : public Strategy {
 public:
  explicit AutoStrategy(Link& link) {
    const auto add = [&](std::vector<Candidate>& list, std::string name, const auto& value,
                         std::function<double(const Workload&)> model) {
      list.push_back({std::move(name), &link.branch([&](Link& own) { return value.make(own); }),
                      std::move(model)});
    };
    add_multicasts(link, add);
    add(singles_, "direct", Direct{}, routed_model(Router::direct, link, false, 0));
    for (const Router router :
         {Router::staggered, Router::mesh2d, Router::mesh3d, Router::hypercube}) {
      const std::string option = ":router=" + router_names()[static_cast<int>(router)];
      add(rounds_, "each_to_many" + option, EachToMany{.router = router},
          routed_model(router, link, true, 0));
      if (router == Router::staggered) continue;
      add(singles_, "streaming" + option, Streaming{.router = router, .period = kPeriod},
          routed_model(router, link, false, std::chrono::duration<double>(kPeriod).count()));
    }
    single_ = singles_.data();
    round_ = &rounds_[link.topology().num_pes() > kFewPes ? 1 : 0];
    link.explain("defaults, since nothing has been measured yet");
  }

 private:
  static constexpr Duration kPeriod = std::chrono::microseconds(4);
  /// Until it has measured, a larger job's rounds use the mesh, whose worst case is the milder.
  static constexpr int kFewPes = 64;
  /// A burst that goes on is judged after this many messages.
  static constexpr double kLongestBurst = 1 << 16;

  void add_multicasts(const Link& link, const auto& add) {
    for (const int degree : {4, 2, 8, 16}) {
      add(multicasts_, fmt::format("tree:degree={}", degree), Tree{degree},
          [=](const Workload& work) { return tree_time(work.costs, work.pes, degree, work.size); });
    }
    add(multicasts_, "direct", Direct{},
        [](const Workload& work) { return time_to_send(work.costs, work.pes, work.size); });
    add(multicasts_, "hypercube", Hypercube{}, [](const Workload& work) {
      return std::ceil(std::log2(work.pes + 1)) * time_to_send(work.costs, 1, work.size);
    });
    const double hosts = link.topology().num_hosts();
    if (hosts > 1 && hosts < link.topology().num_pes()) {
      add(multicasts_, "node_tree", NodeTree{}, [=](const Workload& work) {
        const double reached = std::min(hosts - 1, work.pes);
        Costs within_host = work.costs;
        within_host.latency = 0;
        return tree_time(work.costs, reached, NodeTree{}.degree, work.size) +
               tree_time(within_host, (work.pes - reached) / hosts, NodeTree{}.degree, work.size);
      });
    }
    for (const std::size_t kilobytes : {16, 64, 256}) {
      for (const bool ring : {false, true}) {
        const std::size_t fragment = kilobytes << 10;
        add(multicasts_,
            fmt::format("pipeline:shape={},fragment={}K", ring ? "ring" : "tree", kilobytes),
            Pipeline{ring ? Pipeline::Shape::ring : Pipeline::Shape::tree, fragment},
            [=](const Workload& work) {
              return fragmented_time(work, ring ? 1 : 2, static_cast<double>(fragment));
            });
      }
    }
  }

  Candidate* choose(Link& link, std::vector<Candidate>& list, const Workload& work) {
    const detail::QuietFloats quiet;
    Candidate* best = &*std::ranges::min_element(
        list, {}, [&](const Candidate& candidate) { return candidate.seconds(work); });
    if (std::exchange(explained_, best) != best) {
      constexpr double kMicro = 1e6;
      link.explain(fmt::format(
          "{}: modelled at {:.1f} us for {:.0f} bytes to {:.0f} PEs, having measured {:.2f} us "
          "to send, {:.2f} us latency and {:.3g} ns a byte",
          best->name, best->seconds(work) * kMicro, work.size, work.pes,
          work.costs.overhead * kMicro, work.costs.latency * kMicro, work.costs.per_byte * 1e9));
    }
    return best;
  }

  void submit(Link& link, const Parcel& parcel) override {
    const auto size = static_cast<double>(parcel.size());
    Candidate* chosen = single_;
    if (parcel.in_round()) {
      chosen = round_;
    } else if (parcel.count() > 1) {
      const std::optional<Costs> costs = link.costs();
      chosen = costs
                   ? choose(link, multicasts_, {*costs, size, static_cast<double>(parcel.count())})
                   : multicasts_.data();
    } else if (parcel.first_destination() != link.pe()) {
      if (burst_.messages == 0) link.wake_when_idle();
      ++burst_.messages;
      burst_.size += size;
      reached_.insert(parcel.first_destination());
      if (burst_.messages >= kLongestBurst) judge_burst(link);
    }
    chosen->link->strategy().submit(*chosen->link, parcel);
  }

  void judge_burst(Link& link) {
    if (burst_.messages == 0) return;
    if (const std::optional<Costs> costs = link.costs()) {
      single_ = choose(link, singles_,
                       {*costs, burst_.size / burst_.messages, static_cast<double>(reached_.size()),
                        burst_.messages});
    }
    burst_ = {};
    reached_.clear();
  }

  void flush(Link& link, Reason reason) override {
    if (reason == Reason::idle) judge_burst(link);
  }

  void close_round(Link& link, const RoundSummary& summary) override {
    round_->link->strategy().close_round(*round_->link, summary);
    if (link.pe() == 0) link.costs();
    if (!summary.costs || summary.parcels == 0) return;
    const double messages = static_cast<double>(summary.parcels) / link.topology().num_pes();
    const double size = static_cast<double>(summary.bytes) / static_cast<double>(summary.parcels);
    const double pes = std::min<double>(messages, link.topology().num_pes() - 1);
    round_ = choose(link, rounds_, {*summary.costs, size, pes, messages});
  }

  std::vector<Candidate> multicasts_;
  std::vector<Candidate> singles_;
  std::vector<Candidate> rounds_;
  Candidate* single_ = nullptr;
  Candidate* round_ = nullptr;
  const Candidate* explained_ = nullptr;
  Workload burst_;
  boost::unordered_flat_set<int> reached_;
};

}  // namespace

std::unique_ptr<Strategy> Auto::make(Link& link) { return std::make_unique<AutoStrategy>(link); }

}  // namespace amulet::comlib
