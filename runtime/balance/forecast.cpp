// Weighs the time lost to an imbalance against the cost of mending it.
#include "amulet/runtime/balance/forecast.hpp"

#include <algorithm>

#include "amulet/runtime/balance/layout.hpp"

namespace amulet::detail {
namespace {

/// To pack, carry and unpack a byte. These moves come after the protocol has ended.
constexpr double kSecondsForMigratedByte = 2e-9;
/// Samples are spaced so that walking the elements takes about 1% of the time.
constexpr Duration kIntervalForElement = std::chrono::microseconds(1);
/// What the last balancing could not mend is tried again when it has cost this many balancings.
constexpr double kCostsBeforeRetry = 50;

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

bool Forecast::favours_balancing(const LoadSample& sample, Duration now, Duration took) {
  // A balancing is three trips like this one. A sample may fall just before or after a long method.
  const double cost = (cost_ > 0 ? cost_ : 3 * in_seconds(took)) + (2 * sample.longest_run) +
                      (kSecondsForMigratedByte * static_cast<double>(sample.most_migrated_bytes));
  const double imbalance = sample.load > 0 ? sample.longest * sample.speed / sample.load : 1;
  const double busy = sample.measured / sample.speed;
  const bool pays = (imbalance - (kRefineTolerance * imbalance_left_)) * busy > cost ||
                    (imbalance - kRefineTolerance) * busy > kCostsBeforeRetry * cost;

  if (kept_ < 1) since_ += (now - since_) / 2;
  const Duration age = now - since_;
  const bool is_stale = in_seconds(age) > std::max(200 * cost, in_seconds(now) / 8);
  kept_ = is_stale && imbalance < kRefineTolerance * imbalance_left_ ? 0.5 : 1;
  interval_ =
      std::max<Duration>({std::chrono::milliseconds(1), age / 8,
                          kIntervalForElement * static_cast<std::int64_t>(sample.most_elements)});
  return pays;
}

void Forecast::note_balancing(Duration now, Duration took, double imbalance_left) {
  since_ = now;
  cost_ = in_seconds(took);
  imbalance_left_ = std::max(imbalance_left / kRefineTolerance, 1.0);
  kept_ = 1;
}

}  // namespace amulet::detail
