// Recognizes launchers by their environment variables, and checks the machine's options.
#include "amulet/runtime/machine/launch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <climits>
#include <cstdlib>
#include <string_view>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/machine/ring_memory.hpp"

namespace amulet::detail {

std::optional<Launch> detect_launcher() {
  // The innermost launcher comes first: mpirun starts its daemons as an srun step, and its
  // processes inherit that step's size. A batch script has SLURM_NTASKS but is not a step.
  for (const char* name :
       {"AMULET_PROCESSES", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* value = std::getenv(name);
    if (value == nullptr || *value == '\0') continue;
    const std::string_view text = value;
    int count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
    if (error != std::errc{} || end != text.end() || count < 1) {
      throw Error(fmt::format("{} is \"{}\", which is not a number of processes", name, text));
    }
    return Launch{name, count};
  }
  for (const char* name : {"PMIX_RANK", "PMI_RANK", "PMI_ID"}) {
    if (std::getenv(name) != nullptr) return Launch{name, std::nullopt};
  }
  return std::nullopt;
}

void check_options(const MachineOptions& options) {
  if (options.pes < 0) throw Error(fmt::format("+p must be positive, not {}", options.pes));
  if (options.pes_per_process < 0) {
    throw Error(fmt::format("+ppn must be positive, not {}", options.pes_per_process));
  }
  if (options.chunk_bytes == 0 || options.chunk_bytes > INT_MAX) {
    throw Error(fmt::format("the chunk size must be from 1 to {} bytes, not {}", INT_MAX,
                            options.chunk_bytes));
  }
  const std::size_t ring = options.ring_bytes;
  if (ring != 0 && (!std::has_single_bit(ring) || ring < kSmallestRing || ring > kLargestRing)) {
    throw Error(fmt::format("the ring size must be a power of two from {} to {} bytes, not {}",
                            kSmallestRing, kLargestRing, ring));
  }
}

int pes_per_process(const MachineOptions& options, int processes) {
  const int pes = options.pes;
  int share = options.pes_per_process;
  if (share == 0) {
    if (pes % processes != 0) {
      throw Error(fmt::format(
          "+p{} cannot be split evenly among the job's {} processes; give +p a multiple of {}, or "
          "give +ppn alone",
          pes, processes, processes));
    }
    share = std::max(pes / processes, 1);
  }
  const std::int64_t total = std::int64_t{share} * processes;
  if (pes != 0 && pes != total) {
    throw Error(fmt::format(
        "+p{} does not agree with +ppn {}: the job has {} process{}, which makes {} PEs; amuletrun "
        "starts as many processes as +p needs",
        pes, share, processes, processes == 1 ? "" : "es", total));
  }
  if (share > kMaxPesPerProcess || total > INT_MAX) {
    throw Error(fmt::format("+p or +ppn asks for {} PEs in each process; the limit is {}", share,
                            std::min(kMaxPesPerProcess, INT_MAX / processes)));
  }
  return share;
}

}  // namespace amulet::detail
