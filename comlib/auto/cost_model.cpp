// The formulas of the models.
#include "amulet/comlib/auto/cost_model.hpp"

#include <algorithm>
#include <cmath>

#include "amulet/comlib/internal/instance.hpp"
#include "amulet/comlib/internal/probe.hpp"
#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/machine/machine.hpp"

namespace amulet::detail {
namespace {

using comlib::Costs;

/// The runtime's own rates, and a network to assume.
constexpr NetworkModel kUsual;
constexpr Costs kRings{.overhead = 30e-9, .latency = 200e-9, .per_byte = 0.1e-9};
/// TCP's two copies of a byte may take this long. A slower link is slow for other reasons.
constexpr double kMostCpuPerByte = 1e-9;
/// What a small message takes in a bundle, besides its own bytes.
constexpr double kModelledFraming = 40;
/// What sending in an unknown order adds to the time on a link. The worst order doubles it.
constexpr double kPileUp = 0.25;

double copy_time(double bytes) { return bytes / kUsual.copied_bytes_per_second; }

/// From a sender's first of `count` transmissions until the last has arrived.
double time_to_send(const Costs& costs, double count, double size) {
  const double on_link = size * costs.per_byte;
  return costs.overhead + on_link + ((count - 1) * std::max(costs.overhead, on_link)) +
         costs.latency;
}

/// Follows the largest slice down a tree. Its last sibling is nearly as large, and leaves last.
double time_down_tree(const Costs& costs, double pes, double degree, double size) {
  if (degree == 1) return pes * time_to_send(costs, 1, size);
  double total = 0;
  for (; pes >= 1; pes = std::floor((pes / degree) + 0.5) - 1) {
    total += time_to_send(costs, std::min(degree, pes), size);
  }
  return total;
}

/// Each hop of a strategy's multicast is a parcel.
Costs with_relaying(Costs costs) {
  costs.latency += in_seconds(kUsual.relayed_parcel);
  return costs;
}

/// `work` is a PE's, on average. A PE with a CPU of its own does it while it waits for the wire.
double with_crowding(const Conditions& conditions, double path, double work) {
  if (conditions.pes_per_cpu <= 1) return path;
  const double queued = conditions.pes_per_cpu * work;
  return std::max(path, queued) + (std::min(path, queued) / 8);
}

/// The work of sending, and of receiving, so many transmissions and bytes.
double transfer_work(const Conditions& conditions, double transmissions, double bytes) {
  return (2 * transmissions * conditions.far.overhead) + (bytes * conditions.cpu_per_byte);
}

double multicast_time(const Conditions& conditions, const MulticastShape& shape, double path,
                      double fragments = 1) {
  const auto bytes = static_cast<double>(shape.bytes);
  const double each =
      transfer_work(conditions, fragments, bytes) + (fragments > 1 ? copy_time(bytes) : 0);
  return with_crowding(conditions, path, each * shape.pes / conditions.topology.num_pes());
}

double time_by_hosts(const Costs& far, const Costs& near, const Topology& topology,
                     const MulticastShape& shape, int degree) {
  const double hosts = topology.num_hosts();
  const double reached = std::min<double>(hosts - 1, shape.pes);
  const auto size = static_cast<double>(shape.bytes);
  return time_down_tree(far, reached, degree, size) +
         time_down_tree(near, (shape.pes - reached) / hosts, degree, size);
}

}  // namespace

bool is_all_shared_memory(const Pe& pe) {
  return pe.topology().num_hosts() == 1 && pe.transport.shares_memory_with(0) &&
         pe.transport.shares_memory_with(pe.num_pes - 1);
}

Conditions::Conditions(comlib::Link& link, bool measure) : topology(link.topology()) {
  Pe& pe = channel_of(link).instance.pe;
  pes_per_cpu = pe.transport.pes_per_cpu();
  constexpr Costs kAssumed{in_seconds(kUsual.overhead), in_seconds(kUsual.latency),
                           1 / kUsual.bytes_per_second};
  far = kRings;
  if (!is_all_shared_memory(pe)) {
    far = (measure ? link.costs() : pe.service<Probe>().known()).value_or(kAssumed);
  }
  // An echo from a PE that shares its CPU mostly waits for its turn, which counts as work here.
  if (pes_per_cpu > 1) far.latency = std::min(far.latency, far.overhead);
  cpu_per_byte = std::min(far.per_byte, kMostCpuPerByte);
  near = far;
  if (topology.num_hosts() == 1) return;
  const std::span<const int> mates = topology.pes_on_host(topology.host_of(pe.rank));
  const int mate = mates.front() == pe.rank ? mates.back() : mates.front();
  near.latency = std::min(far.latency, kRings.latency);
  if (pe.transport.shares_memory_with(mate)) near = kRings;
}

double plain_multicast_time(const Conditions& conditions, const MulticastShape& shape) {
  const bool follows_hosts =
      shape.pes + 1 == conditions.topology.num_pes() && shape.plain_degree == kTreeDegree;
  const double path = follows_hosts ? time_by_hosts(conditions.far, conditions.near,
                                                    conditions.topology, shape, shape.plain_degree)
                                    : time_down_tree(conditions.far, shape.pes, shape.plain_degree,
                                                     static_cast<double>(shape.bytes));
  return multicast_time(conditions, shape, path);
}

double tree_time(const Conditions& conditions, const MulticastShape& shape, int degree) {
  return multicast_time(conditions, shape,
                        time_down_tree(with_relaying(conditions.far), shape.pes, degree,
                                       static_cast<double>(shape.bytes)));
}

double node_tree_time(const Conditions& conditions, const MulticastShape& shape, int degree) {
  return multicast_time(conditions, shape,
                        time_by_hosts(with_relaying(conditions.far), with_relaying(conditions.near),
                                      conditions.topology, shape, degree));
}

double hypercube_time(const Conditions& conditions, const MulticastShape& shape) {
  const double hop =
      time_to_send(with_relaying(conditions.far), 1, static_cast<double>(shape.bytes));
  return multicast_time(conditions, shape, std::ceil(std::log2(shape.pes + 1)) * hop);
}

double pipeline_time(const Conditions& conditions, const MulticastShape& shape, int degree,
                     std::size_t fragment) {
  const auto cuts = static_cast<double>(std::max<std::size_t>(shape.bytes / fragment, 1));
  const double size = static_cast<double>(shape.bytes) / cuts;
  Costs hop = with_relaying(conditions.far);
  if (cuts > 1) hop.latency += copy_time(size) / conditions.topology.pes_per_process();
  const double copies = std::min(degree, shape.pes);
  const double each =
      std::max(copies * size * hop.per_byte, (copies * hop.overhead) + copy_time(size));
  return multicast_time(conditions, shape,
                        time_down_tree(hop, shape.pes, degree, size) + ((cuts - 1) * each), cuts);
}

RoutedModel::RoutedModel(comlib::Router router, const Topology& topology, const Bundling& bundling)
    : bundling_(bundling) {
  const auto on_host = static_cast<double>(topology.pes_on_host(0).size());
  if (router == comlib::Router::leader) {
    stages_ = {{0, on_host - 1, on_host},
               {topology.num_hosts() - 1.0, 0, on_host},
               {0, on_host - 1, on_host}};
    std::erase_if(stages_, [](const Stage& stage) { return stage.far + stage.near == 0; });
    return;
  }
  // PE 0 is no gateway to its own host, so the next has more links.
  const int pe = router == comlib::Router::node ? std::min(1, topology.num_pes() - 1) : 0;
  const comlib::RoutingTable table(router, topology, pe);
  if (table.stages() == 1) {
    stages_.push_back({topology.num_pes() - on_host, on_host - 1});
  }
  for (int number = 0; table.stages() > 1 && number < table.stages(); ++number) {
    Stage stage;
    for (const int target : table.targets(number)) {
      ++(topology.host_of(target) == topology.host_of(pe) ? stage.near : stage.far);
    }
    if (stage.far + stage.near != 0) stages_.push_back(stage);
  }
  bundling_.marked = bundling.marked && table.stages() > 1;
}

double RoutedModel::time(const Conditions& conditions, const Scatter& traffic) const {
  const Load& load = traffic.load;
  double path = 0;
  double work = 0;
  for (const Stage& stage : stages_) {
    const double all = stage.far + stage.near;
    if (all == 0) continue;
    const double share = stage.served * (stages_.size() == 1 ? 1 : all / (all + 1));
    const double bytes = share * (load.bytes + (load.messages * kModelledFraming));
    const double links = bundling_.marked ? all : std::clamp(traffic.pes, 1.0, all);
    // A message that is larger than a bundle still goes as one.
    const double filled =
        std::min(bytes / static_cast<double>(bundling_.bytes), share * load.messages);
    const double flushes = bundling_.flush_bytes == 0 ? 1 : bytes / bundling_.flush_bytes;
    const double used = std::max(
        {std::min(links * flushes, share * load.messages), filled, bundling_.marked ? links : 1});
    const double remote = stage.far / all;
    const Costs mixed{std::lerp(conditions.near.overhead, conditions.far.overhead, remote),
                      stage.far == 0 ? conditions.near.latency : conditions.far.latency,
                      std::lerp(conditions.near.per_byte, conditions.far.per_byte, remote)};
    double relaying = copy_time(bytes);
    if (&stage != stages_.data()) {
      relaying += copy_time(bytes) + (share * traffic.runs * in_seconds(kUsual.relayed_run));
    }
    path += relaying + time_to_send(mixed, used, bytes / used);
    if (!bundling_.staggered) path += kPileUp * bytes * mixed.per_byte;
    work +=
        (relaying + (2 * used * mixed.overhead) + (bytes * conditions.cpu_per_byte)) / stage.served;
  }
  return with_crowding(conditions, path, work);
}

}  // namespace amulet::detail
