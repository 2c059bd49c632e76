// The heap of a simulation, by the PE that allocated each block.
#pragma once

#include <cstdint>

namespace heap {

inline constexpr int kMostPes = 16'384;

/// All that is allocated now.
std::int64_t in_use();
/// The most by which any PE's part has risen since the last call.
std::int64_t take_highest_rise();

}  // namespace heap
