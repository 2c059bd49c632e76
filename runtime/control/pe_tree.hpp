// A spanning tree over the PEs, from any root, that follows the shape of the machine.
#pragma once

#include <vector>

#include "amulet/runtime/machine/topology.hpp"

namespace amulet::detail {

inline constexpr int kTreeDegree = 4;

struct TreeLinks {
  int parent = -1;            ///< -1 at the root.
  std::vector<int> children;  ///< The farthest first.
};

/// The tree enters each host once, within it each NUMA node once, and within that each process
/// once. A PE has up to four children at each of these levels and among its process's threads.
/// The cost grows with the number of processes on `pe`'s host, not with the size of the job.
TreeLinks tree_links(const Topology& topology, int root, int pe);

}  // namespace amulet::detail
