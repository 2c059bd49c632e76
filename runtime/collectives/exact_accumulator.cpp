// The arithmetic of an exact sum.
#include "amulet/runtime/collectives/exact_accumulator.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace amulet::detail {
namespace {

__extension__ using Wide = unsigned __int128;

constexpr int kDigitBits = 32;
constexpr std::int64_t kDigitMask = 0xffffffff;
constexpr int kLeastExponent = -1074;

}  // namespace

void ExactAccumulator::cover(int from, int to) {
  if (digits_.empty()) lowest_ = from;
  if (from < lowest_) {
    digits_.insert(digits_.begin(), lowest_ - from, 0);
    lowest_ = from;
  }
  if (to - lowest_ > std::ssize(digits_)) digits_.resize(to - lowest_);
}

void ExactAccumulator::count_additions(std::uint32_t count) {
  additions_ += count;
  if (additions_ >= 1U << 29) carry();
}

void ExactAccumulator::add(double value) {
  if (!std::isfinite(value)) {
    special_ += value;
    return;
  }
  if (value == 0) return;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const auto exponent = static_cast<int>((bits >> 52) & 0x7ff);
  const std::uint64_t hidden = exponent == 0 ? 0 : std::uint64_t{1} << 52;
  const int position = std::max(exponent, 1) - 1;
  Wide mantissa = Wide{(bits & ((std::uint64_t{1} << 52) - 1)) | hidden} << (position % kDigitBits);
  const int first = position / kDigitBits;
  cover(first, first + 3);
  for (int digit = first; digit < first + 3; ++digit, mantissa >>= kDigitBits) {
    const auto part = static_cast<std::int64_t>(mantissa & kDigitMask);
    digits_[digit - lowest_] += value < 0 ? -part : part;
  }
  count_additions(1);
}

void ExactAccumulator::add(const ExactAccumulator& other) {
  special_ += other.special_;
  if (other.digits_.empty()) return;
  cover(other.lowest_, other.lowest_ + static_cast<int>(other.digits_.size()));
  for (std::size_t i = 0; i < other.digits_.size(); ++i) {
    digits_[other.lowest_ - lowest_ + i] += other.digits_[i];
  }
  count_additions(other.additions_ + 1);
}

/// Leaves every digit in [0, 2^32), but for a last one of -1 if the number is negative.
void ExactAccumulator::carry() {
  std::int64_t rest = 0;
  for (std::int64_t& digit : digits_) {
    rest += digit;
    digit = rest & kDigitMask;
    rest >>= kDigitBits;
  }
  for (; rest != 0 && rest != -1; rest >>= kDigitBits) digits_.push_back(rest & kDigitMask);
  if (rest == -1) digits_.push_back(-1);
  additions_ = 0;
}

double ExactAccumulator::rounded(int mantissa_bits) const {
  if (std::isnan(special_)) return std::numeric_limits<double>::quiet_NaN();
  if (special_ != 0) return special_;
  ExactAccumulator size = *this;
  size.carry();
  const bool negative = !size.digits_.empty() && size.digits_.back() < 0;
  if (negative) {
    for (std::int64_t& digit : size.digits_) digit = -digit;
    size.carry();
  }
  std::vector<std::int64_t>& digits = size.digits_;
  while (!digits.empty() && digits.back() == 0) digits.pop_back();
  if (digits.empty()) return 0;

  // Three digits hold the mantissa and the rounding bit; the rest only break a tie.
  Wide top = 0;
  for (int taken = 0; taken < 3 && !digits.empty(); ++taken, digits.pop_back()) {
    top = (top << kDigitBits) | static_cast<std::uint64_t>(digits.back());
  }
  int exponent = (lowest_ + static_cast<int>(digits.size())) * kDigitBits + kLeastExponent;
  bool sticky = std::ranges::any_of(digits, [](std::int64_t digit) { return digit != 0; });
  bool half = false;
  for (; top >> mantissa_bits != 0; top >>= 1, ++exponent) {
    sticky = sticky || half;
    half = (top & 1) != 0;
  }
  if (half && (sticky || (top & 1) != 0)) ++top;
  const double magnitude =
      std::ldexp(static_cast<double>(static_cast<std::uint64_t>(top)), exponent);
  return negative ? -magnitude : magnitude;
}

}  // namespace amulet::detail
