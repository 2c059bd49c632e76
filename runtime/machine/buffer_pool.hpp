// Upkeep of the per-thread pool behind allocate_bytes.
#pragma once

#include <cstddef>

namespace amulet::detail {

/// A pool that holds more unused memory than this gives it all back to the system.
inline constexpr std::size_t kPoolLimitBytes = std::size_t{128} << 20;

/// Takes back the buffers that other threads have finished with, which otherwise wait until this
/// thread runs short. Returns the unused bytes that this thread's pool then holds.
std::size_t collect_buffers() noexcept;

/// The most that this thread's pool has owned, in use or not.
std::size_t pool_high_water() noexcept;

}  // namespace amulet::detail
