// Builds the lists of PEs by host and NUMA node.
#include "amulet/runtime/machine/topology.hpp"

#include <algorithm>
#include <utility>

namespace amulet {

Topology::Topology(int pes_per_process, std::vector<int> host_of_process,
                   std::vector<int> numa_of_pe)
    : pes_per_process_(pes_per_process),
      host_of_process_(std::move(host_of_process)),
      numa_of_pe_(std::move(numa_of_pe)),
      pes_on_host_(std::ranges::max(host_of_process_) + 1),
      numa_groups_(pes_on_host_.size()) {
  for (int pe = 0; pe < num_pes(); ++pe) {
    pes_on_host_[host_of(pe)].push_back(pe);
    auto& groups = numa_groups_[host_of(pe)];
    const auto same_node = std::ranges::find_if(
        groups, [&](const auto& pes) { return numa_node_of(pes.front()) == numa_node_of(pe); });
    (same_node == groups.end() ? groups.emplace_back() : *same_node).push_back(pe);
  }
}

}  // namespace amulet
