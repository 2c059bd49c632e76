// Adds doubles without rounding, so that the order of the additions cannot show.
#pragma once

#include <cstdint>
#include <vector>

namespace amulet::detail {

/// A fixed-point number that spans every double. It stores only the digits that are in use.
class ExactAccumulator {
 public:
  void add(double value);
  void add(const ExactAccumulator& other);
  /// The nearest number with this many significant bits, at most 53; ties go to even.
  double rounded(int mantissa_bits) const;

  void pup(auto& p) { p | digits_ | lowest_ | additions_ | special_; }

 private:
  void cover(int from, int to);
  void count_additions(std::uint32_t count);
  void carry();

  std::vector<std::int64_t> digits_;  ///< Base 2^32, from `lowest_` up, with carries put off.
  int lowest_ = 0;                    ///< Digit 0 counts in units of 2^-1074.
  std::uint32_t additions_ = 0;       ///< Since the last carry.
  double special_ = 0;                ///< The sum of the infinities and NaNs.
};

}  // namespace amulet::detail
