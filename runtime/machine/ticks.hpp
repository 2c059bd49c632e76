// The cheapest clock that the processor has, for timing single methods.
#pragma once

#include <chrono>
#include <cstdint>

namespace amulet::detail {

using Ticks = std::int64_t;

/// Only the difference between two nearby readings on one thread has a meaning.
[[gnu::always_inline]] inline Ticks read_ticks() {
#ifdef __x86_64__
  return static_cast<Ticks>(__builtin_ia32_rdtsc());
#else
  return std::chrono::steady_clock::now().time_since_epoch().count();
#endif
}

/// Measured on first use, in about 0.1 ms, to within a few parts in a thousand.
double ticks_per_nanosecond();

}  // namespace amulet::detail
