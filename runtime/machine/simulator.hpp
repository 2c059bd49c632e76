// A machine whose PEs all run in the calling thread, over a modelled network.
#pragma once

#include <cstdint>
#include <memory>

#include "amulet/runtime/machine/machine.hpp"

namespace amulet::detail {

/// The same seed gives the same run on any platform.
std::unique_ptr<Machine> start_simulator(const MachineOptions& options, std::uint64_t seed);

}  // namespace amulet::detail
