// Decides which CPUs each PE of a process runs on, and binds threads to them.
#pragma once

#include <bitset>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace amulet::detail {

/// Indexed by the operating system's CPU numbers.
using CpuSet = std::bitset<8192>;

/// The CPUs that the calling thread may run on.
CpuSet allowed_cpus();

/// Binds the calling thread to `cpus`, unless that set is empty, and restores its affinity after.
class ScopedBinding {
 public:
  explicit ScopedBinding(const CpuSet& cpus);
  ScopedBinding(const ScopedBinding&) = delete;
  ScopedBinding& operator=(const ScopedBinding&) = delete;
  ~ScopedBinding();
  bool bound() const { return before_.has_value(); }

 private:
  std::optional<CpuSet> before_;
};

struct CpuPlacement {
  bool crowded() const { return pes_per_cpu > 1; }

  std::vector<CpuSet> cpus;     ///< For each PE of the process; empty to leave it unbound.
  std::vector<int> numa_nodes;  ///< For each PE; 0 if it may run on several.
  CpuSet of_job;                ///< All that the job was given on this host.
  double pes_per_cpu = 1;       ///< Over 1 if PEs outnumber the CPUs that they share.
};

/// Places the `pes` of one `process` of this host, given the CPUs `allowed` to each of the host's
/// processes. Throws Error for a bad `pemap`.
CpuPlacement place(std::span<const CpuSet> allowed, int process, int pes, std::string_view pemap);

}  // namespace amulet::detail
