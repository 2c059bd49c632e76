// Builds the PE tree from four nested 4-ary trees: of hosts, NUMA nodes, processes and threads.
#include "amulet/runtime/control/pe_tree.hpp"

#include <algorithm>
#include <cstdint>
#include <span>

namespace amulet::detail {
namespace {

/// Links `pe` into the tree over `count` groups, if it leads its own. PE `entry` leads the group
/// that it is in, which is the top, and `first_of` leads each other. Returns the leader of `pe`.
template <class GroupOf, class FirstOf>
int link_level(int pe, int entry, std::int64_t count, GroupOf group_of, FirstOf first_of,
               TreeLinks& links) {
  const std::int64_t top = group_of(entry);
  const auto leader_at = [&](std::int64_t position) {
    return position == 0 ? entry : first_of(static_cast<int>((top + position) % count));
  };
  const std::int64_t position = (group_of(pe) - top + count) % count;
  if (leader_at(position) == pe) {
    if (position != 0) links.parent = leader_at((position - 1) / kTreeDegree);
    const std::int64_t first = (position * kTreeDegree) + 1;
    for (std::int64_t child = first; child < std::min(first + kTreeDegree, count); ++child) {
      links.children.push_back(leader_at(child));
    }
  }
  return leader_at(position);
}

}  // namespace

TreeLinks tree_links(const Topology& topology, int root, int pe) {
  TreeLinks links;
  int entry = link_level(
      pe, root, topology.num_hosts(), [&](int member) { return topology.host_of(member); },
      [&](int host) { return topology.pes_on_host(host).front(); }, links);

  const auto nodes = topology.pes_by_numa_node(topology.host_of(pe));
  const auto node_of = [&](int member) {
    return std::ranges::find(nodes, topology.numa_node_of(member),
                             [&](const auto& pes) { return topology.numa_node_of(pes.front()); }) -
           nodes.begin();
  };
  entry = link_level(
      pe, entry, std::ssize(nodes), node_of, [&](int node) { return nodes[node].front(); }, links);

  std::vector<std::span<const int>> processes;
  for (std::span<const int> rest = nodes[node_of(pe)]; !rest.empty();) {
    const int next_process = topology.first_pe_of(topology.process_of(rest.front()) + 1);
    processes.emplace_back(rest.begin(), std::ranges::lower_bound(rest, next_process));
    rest = rest.subspan(processes.back().size());
  }
  const auto process_of = [&](int member) {
    return std::ranges::lower_bound(processes, member, {}, [](auto pes) { return pes.back(); }) -
           processes.begin();
  };
  entry = link_level(
      pe, entry, std::ssize(processes), process_of,
      [&](int process) { return processes[process].front(); }, links);

  const std::span<const int> threads = processes[process_of(pe)];
  link_level(
      pe, entry, std::ssize(threads),
      [&](int member) { return std::ranges::lower_bound(threads, member) - threads.begin(); },
      [&](int thread) { return threads[thread]; }, links);
  return links;
}

}  // namespace amulet::detail
