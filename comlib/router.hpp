// Routers: the hops by which a parcel goes from any PE to any other.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "amulet/runtime/machine/topology.hpp"

namespace amulet::comlib {

enum class Router : std::uint8_t {
  direct,     ///< One hop.
  mesh2d,     ///< Along a row, then a column.
  mesh3d,     ///< Along each of three axes.
  hypercube,  ///< One bit of the PE's number at a time.
  node,       ///< Over one link for each pair of hosts.
  staggered,  ///< One hop, with each PE starting from its successor.
  leader,     ///< Through the first PE of each host, which gathers, trades and scatters.
};

/// In the order of the enumeration.
std::vector<std::string> router_names();

/// One PE's view of a router. Each hop belongs to a stage, and along any path the stages rise.
class RoutingTable {
 public:
  struct Hop {
    int pe;
    int stage;
  };

  /// Only `pes`, in rising order, relay; if there are none, all do. Others are one hop from anyone.
  RoutingTable(Router router, const Topology& topology, int pe, std::vector<int> pes = {});

  /// `destination` is not this PE.
  Hop next(int destination) const;
  /// At least 1.
  int stages() const;
  /// The PEs that this one sends to in `stage`, starting after itself.
  std::vector<int> targets(int stage) const;
  /// How many PEs have this one among their targets in `stage`.
  int senders(int stage) const;

 private:
  struct Axis {
    int stride;
    int extent;
  };

  int position_of(int pe) const;
  int pe_at(int position) const { return pes_.empty() ? position : pes_[position]; }
  std::vector<int> line(int position, int stage) const;
  std::span<const int> on_host(int host) const;
  int gateway(int host, int other_host) const;

  const Topology& topology_;
  bool by_leader_;
  bool by_host_;
  int pe_;
  std::vector<int> pes_;
  int count_;
  int position_;  ///< -1 if this PE is left out.
  std::vector<Axis> axes_;
  std::vector<std::vector<int>> pes_by_host_;
};

}  // namespace amulet::comlib
