// Meshes of any size, and the gateways between hosts.
//
// A mesh fills in order, so only its last slab has holes. The PE one slab below stands in for each.
#include "amulet/comlib/router.hpp"

#include <algorithm>
#include <utility>

namespace amulet::comlib {
namespace {

int radix_of(Router router, std::int64_t count) {
  if (router == Router::hypercube) return 2;
  if (router != Router::mesh2d && router != Router::mesh3d) return static_cast<int>(count);
  std::int64_t side = 2;
  while (side * side * (router == Router::mesh3d ? side : 1) < count) ++side;
  return static_cast<int>(side);
}

}  // namespace

std::vector<std::string> router_names() {
  return {"direct", "mesh2d", "mesh3d", "hypercube", "node", "staggered", "leader"};
}

RoutingTable::RoutingTable(Router router, const Topology& topology, int pe, std::vector<int> pes)
    : topology_(topology),
      by_leader_(router == Router::leader),
      by_host_(by_leader_ || (router == Router::node && topology.num_hosts() > 1)),
      pe_(pe),
      pes_(std::move(pes)),
      count_(pes_.empty() ? topology.num_pes() : static_cast<int>(pes_.size())),
      position_(position_of(pe)) {
  if (by_host_) {
    if (!pes_.empty()) pes_by_host_.resize(topology.num_hosts());
    for (const int member : pes_) pes_by_host_[topology.host_of(member)].push_back(member);
    return;
  }
  const std::int64_t radix = radix_of(router, count_);
  for (std::int64_t stride = 1; stride < count_; stride *= radix) {
    const std::int64_t extent = std::min(radix, (count_ + stride - 1) / stride);
    axes_.push_back({static_cast<int>(stride), static_cast<int>(extent)});
  }
}

int RoutingTable::position_of(int pe) const {
  if (pes_.empty()) return pe;
  const auto found = std::ranges::lower_bound(pes_, pe);
  return found != pes_.end() && *found == pe ? static_cast<int>(found - pes_.begin()) : -1;
}

std::span<const int> RoutingTable::on_host(int host) const {
  return pes_.empty() ? topology_.pes_on_host(host) : pes_by_host_[host];
}

int RoutingTable::gateway(int host, int other_host) const {
  const std::span<const int> members = on_host(host);
  return members[by_leader_ ? 0 : other_host % members.size()];
}

int RoutingTable::stages() const {
  if (position_ < 0) return 1;
  return by_host_ ? 3 : std::max(static_cast<int>(axes_.size()), 1);
}

RoutingTable::Hop RoutingTable::next(int destination) const {
  const int goal = position_of(destination);
  if (position_ < 0 || goal < 0) return {destination, 0};
  if (by_host_) {
    const int here = topology_.host_of(pe_);
    const int there = topology_.host_of(destination);
    const int exit = gateway(here, there);
    if (here == there && (!by_leader_ || exit == pe_)) return {destination, 2};
    return exit == pe_ ? Hop{gateway(there, here), 1} : Hop{exit, 0};
  }
  const int last = stages() - 1;
  for (int stage = 0; stage < last; ++stage) {
    const auto [stride, extent] = axes_[stage];
    const int steps = (goal / stride % extent) - (position_ / stride % extent);
    if (steps == 0) continue;
    const int hop = position_ + (steps * stride);
    return {pe_at(hop < count_ ? hop : hop - axes_.back().stride), stage};
  }
  return {destination, last};
}

/// The other positions along one axis, holes included.
std::vector<int> RoutingTable::line(int position, int stage) const {
  const auto [stride, extent] = axes_[stage];
  const int digit = position / stride % extent;
  std::vector<int> others;
  for (int step = 1; step < extent; ++step) {
    others.push_back(position + ((((digit + step) % extent) - digit) * stride));
  }
  return others;
}

std::vector<int> RoutingTable::targets(int stage) const {
  std::vector<int> all;
  if (position_ < 0 || count_ == 1) return all;
  const int here = topology_.host_of(pe_);
  if (!by_host_) {
    for (const int other : line(position_, stage)) {
      if (other < count_) {
        all.push_back(pe_at(other));
      } else if (stage + 1 < stages()) {
        all.push_back(pe_at(other - axes_.back().stride));
      }
    }
  } else if (stage == 1) {
    for (int step = 1; step < topology_.num_hosts(); ++step) {
      const int there = (here + step) % topology_.num_hosts();
      if (!on_host(there).empty() && gateway(here, there) == pe_) {
        all.push_back(gateway(there, here));
      }
    }
  } else if (by_leader_ && gateway(here, here) != pe_) {
    if (stage == 0) all.push_back(gateway(here, here));
  } else if (!by_leader_ || stage == 2) {
    const std::span<const int> members = on_host(here);
    const auto self = std::ranges::find(members, pe_);
    all.assign(self + 1, members.end());
    all.insert(all.end(), members.begin(), self);
  }
  return all;
}

int RoutingTable::senders(int stage) const {
  if (by_host_ || position_ < 0 || count_ == 1) {
    // A leader scatters to those that it gathers from.
    return static_cast<int>(targets(by_leader_ ? 2 - stage : stage).size());
  }
  const auto present_around = [&](int position) {
    return static_cast<int>(
        std::ranges::count_if(line(position, stage), [&](int other) { return other < count_; }));
  };
  const int above = position_ + axes_.back().stride;
  const bool stands_in = stage + 1 < stages() && above >= count_;
  return present_around(position_) + (stands_in ? present_around(above) : 0);
}

}  // namespace amulet::comlib
