// Where each PE is: its process, NUMA node and host.
#pragma once

#include <span>
#include <vector>

namespace amulet {

/// Every process holds the same number of PEs, numbered consecutively. One copy serves a process.
class Topology {
 public:
  /// `host_of_process` numbers hosts from 0 by first appearance; `numa_of_pe` counts within a host.
  Topology(int pes_per_process, std::vector<int> host_of_process, std::vector<int> numa_of_pe);

  int num_pes() const { return num_processes() * pes_per_process_; }
  int num_processes() const { return static_cast<int>(host_of_process_.size()); }
  int num_hosts() const { return static_cast<int>(pes_on_host_.size()); }
  int pes_per_process() const { return pes_per_process_; }

  int process_of(int pe) const { return pe / pes_per_process_; }
  int first_pe_of(int process) const { return process * pes_per_process_; }
  int host_of(int pe) const { return host_of_process_[process_of(pe)]; }
  int numa_node_of(int pe) const { return numa_of_pe_[pe]; }
  /// In rising order.
  std::span<const int> pes_on_host(int host) const { return pes_on_host_[host]; }
  /// A host's PEs in one rising list for each NUMA node that has any.
  std::span<const std::vector<int>> pes_by_numa_node(int host) const { return numa_groups_[host]; }

 private:
  int pes_per_process_;
  std::vector<int> host_of_process_;
  std::vector<int> numa_of_pe_;
  std::vector<std::vector<int>> pes_on_host_;
  std::vector<std::vector<std::vector<int>>> numa_groups_;
};

}  // namespace amulet
