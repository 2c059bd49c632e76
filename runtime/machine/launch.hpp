// What the environment and the options say about the shape of the job.
#pragma once

#include <optional>
#include <string>

#include "amulet/runtime/machine/machine.hpp"

namespace amulet::detail {

inline constexpr int kMaxPesPerProcess = 65535;

/// The environment variable that shows a launcher started this process.
struct Launch {
  std::string variable;
  std::optional<int> processes;  ///< The value of `variable`, if it is a count.
};

/// Returns nothing for a process started by hand or by a batch script.
std::optional<Launch> detect_launcher();

/// Throws Error for a value that is wrong in any job.
void check_options(const MachineOptions& options);

/// From +p and +ppn. Throws Error if they do not give each of the `processes` as many PEs.
int pes_per_process(const MachineOptions& options, int processes);

}  // namespace amulet::detail
