// Measures the rate of the processor's clock against the system's.
#include "amulet/runtime/machine/ticks.hpp"

#include <limits>

namespace amulet::detail {
namespace {

struct PairedReading {
  Ticks ticks;
  std::chrono::steady_clock::time_point time;
};

/// The closest of a few tries, so that one interruption does no harm.
PairedReading read_both_clocks() {
  PairedReading best{};
  Ticks narrowest = std::numeric_limits<Ticks>::max();
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Ticks before = read_ticks();
    const auto time = std::chrono::steady_clock::now();
    const Ticks width = read_ticks() - before;
    if (width >= narrowest) continue;
    narrowest = width;
    best = {before + (width / 2), time};
  }
  return best;
}

}  // namespace

double ticks_per_nanosecond() {
  static const double rate = [] {
    const PairedReading first = read_both_clocks();
    PairedReading last = first;
    while (last.time - first.time < std::chrono::microseconds(100)) last = read_both_clocks();
    return static_cast<double>(last.ticks - first.ticks) /
           std::chrono::duration<double, std::nano>(last.time - first.time).count();
  }();
  return rate;
}

}  // namespace amulet::detail
