// Maps PEs to cores and NUMA nodes. hwloc takes milliseconds to load, so it is asked only at need.
#include "amulet/runtime/machine/placement.hpp"

#include <fmt/format.h>
#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <utility>

#include "amulet/pup/error.hpp"

namespace amulet::detail {
namespace {

constexpr std::size_t kMaxCpus = CpuSet().size();
constexpr std::size_t kMostThreadsInACore = 8;
using KernelMask = std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE>;

bool bind_to(const CpuSet& cpus) {
  KernelMask mask{};
  for (std::size_t cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (cpus[cpu]) CPU_SET_S(cpu, sizeof mask, mask.data());
  }
  return sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

std::vector<CpuSet> one_set_per_cpu(const CpuSet& cpus) {
  std::vector<CpuSet> each;
  for (std::size_t cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (cpus[cpu]) each.emplace_back().set(cpu);
  }
  return each;
}

/// The host as hwloc sees it, loaded on first use.
class Hardware {
 public:
  static bool may_have_numa() {
    return access("/sys/devices/system/node/node1", F_OK) == 0 ||
           std::getenv("HWLOC_SYNTHETIC") != nullptr;
  }

  /// Partitions `cpus` by the hwloc objects of `type`, in hwloc's order, which keeps neighbours
  /// together. Objects with none of `cpus` are left out.
  std::vector<CpuSet> split(const CpuSet& cpus, hwloc_obj_type_t type) {
    std::vector<CpuSet> shares;
    if (!load()) return shares;
    for (hwloc_obj_t object = nullptr;
         (object = hwloc_get_next_obj_by_type(topology_.get(), type, object)) != nullptr;) {
      CpuSet share;
      for (int cpu = hwloc_bitmap_first(object->cpuset); cpu >= 0 && std::cmp_less(cpu, kMaxCpus);
           cpu = hwloc_bitmap_next(object->cpuset, cpu)) {
        share[cpu] = cpus[cpu];
      }
      if (share.any()) shares.push_back(share);
    }
    return shares;
  }

 private:
  bool load() {
    if (topology_) return true;
    hwloc_topology_t fresh = nullptr;
    if (hwloc_topology_init(&fresh) != 0) return false;
    topology_.reset(fresh);
    // The x86 backend would visit every CPU, and adds nothing that is needed here.
    hwloc_topology_set_components(fresh, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_cache_types_filter(fresh, HWLOC_TYPE_FILTER_KEEP_NONE);
    // Every process must number the NUMA nodes alike, whichever of them its cgroup allows.
    hwloc_topology_set_flags(fresh, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (hwloc_topology_load(fresh) != 0) topology_.reset();
    return topology_ != nullptr;
  }

  std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> topology_{
      nullptr, &hwloc_topology_destroy};
};

std::size_t parse_cpu(std::string_view text, std::string_view pemap) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  std::size_t cpu = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), cpu);
  if (error != std::errc{} || end != text.end() || cpu >= kMaxCpus) {
    throw Error(fmt::format(
        "+pemap {}: \"{}\" is not a CPU number below {}; give a list such as 0-3,8, or none", pemap,
        text, kMaxCpus));
  }
  return cpu;
}

std::vector<std::size_t> parse_pemap(std::string_view pemap) {
  std::vector<std::size_t> cpus;
  for (std::size_t at = 0; at <= pemap.size();) {
    const std::string_view item = pemap.substr(at, pemap.find(',', at) - at);
    at += item.size() + 1;
    const std::size_t dash = item.find('-');
    const std::size_t first = parse_cpu(item.substr(0, dash), pemap);
    const std::size_t last =
        dash == std::string_view::npos ? first : parse_cpu(item.substr(dash + 1), pemap);
    if (last < first) throw Error(fmt::format("+pemap {}: {} runs backwards", pemap, item));
    for (std::size_t cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

double pes_on_each(std::size_t pes, const CpuSet& cpus) {
  const auto count = static_cast<double>(std::max<std::size_t>(cpus.count(), 1));
  return std::max(static_cast<double>(pes) / count, 1.0);
}

void follow_pemap(std::string_view pemap, std::size_t first, std::size_t host_pes,
                  CpuPlacement& placement) {
  const std::vector<std::size_t> list = parse_pemap(pemap);
  if (list.size() < host_pes) {
    throw Error(fmt::format("+pemap {} has places for {} of the {} PEs on a host", pemap,
                            list.size(), host_pes));
  }
  CpuSet used;
  for (std::size_t pe = 0; pe < host_pes; ++pe) used.set(list[pe]);
  placement.pes_per_cpu = pes_on_each(host_pes, used);
  for (CpuSet& cpus : placement.cpus) {
    const std::size_t cpu = list[first++];
    if (!ScopedBinding(cpus.set(cpu)).bound()) {
      throw Error(
          fmt::format("+pemap {}: CPU {} does not exist, or this job may not use it", pemap, cpu));
    }
  }
}

/// The cores or hardware threads to divide among the `pes` that share `cpus`, or none to leave them
/// unbound. A job that would leave CPUs unused cannot know which of them another job took, so it
/// binds only if the launcher gave `cpus` to this process alone (`exclusive`).
std::vector<CpuSet> places_for(std::size_t pes, const CpuSet& cpus, bool exclusive,
                               Hardware& hardware) {
  if (pes == 1 || pes > cpus.count()) return {};
  if (pes == cpus.count() && !Hardware::may_have_numa()) return one_set_per_cpu(cpus);
  if (!exclusive && pes * kMostThreadsInACore < cpus.count()) return {};
  for (const hwloc_obj_type_t type : {HWLOC_OBJ_CORE, HWLOC_OBJ_PU}) {
    std::vector<CpuSet> places = hardware.split(cpus, type);
    if (places.size() == pes || (exclusive && places.size() > pes)) return places;
  }
  return {};
}

}  // namespace

CpuSet allowed_cpus() {
  KernelMask mask{};
  CpuSet cpus;
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return cpus;
  for (std::size_t cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.set(cpu);
  }
  return cpus;
}

ScopedBinding::ScopedBinding(const CpuSet& cpus) {
  if (cpus.none()) return;
  const CpuSet before = allowed_cpus();
  if (bind_to(cpus)) before_ = before;
}

ScopedBinding::~ScopedBinding() {
  if (before_) bind_to(*before_);
}

CpuPlacement place(std::span<const CpuSet> allowed, int process, int pes, std::string_view pemap) {
  const CpuSet& mine = allowed[process];
  const auto local = static_cast<std::size_t>(pes);
  CpuPlacement placement{std::vector<CpuSet>(local), std::vector<int>(local)};
  for (const CpuSet& theirs : allowed) placement.of_job |= theirs;
  Hardware hardware;

  if (pemap.empty() || pemap == "none") {
    std::size_t sharers = 0;
    CpuSet shared;
    for (const CpuSet& theirs : allowed) {
      if ((theirs & mine).none()) continue;
      ++sharers;
      shared |= theirs;
    }
    const std::size_t sharing_pes = sharers * local;
    placement.pes_per_cpu = std::max(pes_on_each(sharing_pes, shared), pes_on_each(local, mine));
    if (pemap.empty() && std::cmp_equal(std::ranges::count(allowed, mine), sharers)) {
      const bool exclusive = sharers == 1 && allowed.size() > 1;
      const std::vector<CpuSet> places = places_for(sharing_pes, mine, exclusive, hardware);
      const std::size_t first = std::ranges::count(allowed.first(process), mine) * local;
      for (std::size_t i = 0; i < places.size(); ++i) {
        const std::size_t pe = i * sharing_pes / places.size();
        if (pe >= first && pe < first + local) placement.cpus[pe - first] |= places[i];
      }
    }
  } else {
    follow_pemap(pemap, process * local, allowed.size() * local, placement);
  }

  const bool confined = allowed.size() > 1 || placement.cpus[0].any();
  if (confined && Hardware::may_have_numa()) {
    const std::vector<CpuSet> nodes = hardware.split(~CpuSet(), HWLOC_OBJ_NUMANODE);
    for (std::size_t pe = 0; pe < local; ++pe) {
      const CpuSet& cpus = placement.cpus[pe].any() ? placement.cpus[pe] : mine;
      const auto node =
          std::ranges::find_if(nodes, [&](const CpuSet& each) { return (cpus & ~each).none(); });
      if (node != nodes.end()) placement.numa_nodes[pe] = static_cast<int>(node - nodes.begin());
    }
  }
  return placement;
}

}  // namespace amulet::detail
