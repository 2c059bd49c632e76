// Weighs the time lost to an imbalance against the cost of mending it.
#include "amulet/runtime/balance/forecast.hpp"

#include <algorithm>
#include <utility>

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
  // A balancing is three trips like this one, and the PEs work on through about half of that.
  const double cost = ((cost_ > 0 ? cost_ : 3 * in_seconds(took)) / 2) +
                      (kSecondsForMigratedByte * static_cast<double>(sample.most_migrated_bytes));
  const double imbalance = sample.load > 0 ? sample.longest * sample.speed / sample.load : 1;
  // A sample may fall just before or after a long method. The loads are averages over their age,
  // and under a steady drift the present imbalance is twice theirs.
  const auto gain_over = [&](double unavoidable) {
    return 2 * (((imbalance - unavoidable) * sample.measured / sample.speed) - sample.longest_run);
  };
  if (kept_ < 1) since_ += (now - since_) / 2;
  const Duration age = now - since_;
  const bool pays = age >= patience_ && imbalance > kRefineTolerance &&
                    (gain_over(imbalance_left_) > cost || gain_over(1) > kCostsBeforeRetry * cost);
  if (pays) adapt_patience(age, imbalance - imbalance_left_);

  const bool is_stale = in_seconds(age) > std::max(200 * cost, in_seconds(now) / 8);
  kept_ = is_stale && imbalance < kRefineTolerance * imbalance_left_ ? 0.5 : 1;
  interval_ = std::max<Duration>(
      {kLeastWait, age / 8, kIntervalForElement * static_cast<std::int64_t>(sample.most_elements)});
  return pays;
}

/// Loads that span less than a step of the program look uneven however the elements are placed, so
/// a large excess at the first chance calls for a longer wait. If waiting made it much larger, it
/// was a real drift.
void Forecast::adapt_patience(Duration age, double excess) {
  const double before = std::exchange(last_excess_, excess);
  if (age > 4 * patience_ || excess > 1.6 * before) {
    patience_ = std::max(patience_ / 2, kLeastWait);
  } else if (excess > 0.1) {
    patience_ *= 2;
  }
}

void Forecast::note_balancing(Duration now, Duration took, double imbalance_left) {
  since_ = now;
  cost_ = in_seconds(took);
  imbalance_left_ = imbalance_left;
  kept_ = 1;
}

}  // namespace amulet::detail
