// What `parallel_for` and `parallel_reduce` ask of the runtime.
#pragma once

#include <cstdint>

namespace amulet::detail {

inline constexpr std::uint32_t kMostLoopBlocks = 1U << 15;

/// Runs the blocks from `first` up to `end` of a loop.
struct LoopBody {
  void (*run)(const void* closure, std::uint32_t first, std::uint32_t end);
  const void* closure;
};

/// Returns when each of at most kMostLoopBlocks has run, here or on an idle PE of this process.
/// If some throw, it throws what the earliest did, and later ones may not run.
void run_loop(std::uint32_t blocks, LoopBody body);

}  // namespace amulet::detail
