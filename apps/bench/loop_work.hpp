// The loop that Amulet, OpenMP and oneTBB each share between two threads.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace bench {

class LoopWork {
 public:
  explicit LoopWork(std::int64_t items) : values_(items) {}

  int size() const { return static_cast<int>(values_.size()); }

  /// About 50 ns of arithmetic that no compiler can shorten. It is the same code for all.
  [[gnu::noinline]] void run(int i) {
    double x = 2 + (i % 7);
    for (int step = 0; step < 16; ++step) x = std::sqrt(x + values_[i]);
    values_[i] += x > 0 ? 1 : 0;
  }

  /// Whether each item has been run that many times.
  bool has_had(std::int64_t rounds) const {
    return values_ == std::vector(values_.size(), static_cast<double>(rounds));
  }

 private:
  std::vector<double> values_;
};

}  // namespace bench
