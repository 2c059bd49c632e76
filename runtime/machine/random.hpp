// Seeded choices that cost nothing to set up, and come out the same with every compiler.
#pragma once

#include <cstdint>

namespace amulet::detail {

/// SplitMix64.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}
  /// One of many unrelated sequences for a seed.
  Random(std::uint64_t seed, int stream) : state_(Random(Random(seed).next() + stream).next()) {}

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
  /// In [0, bound).
  std::uint32_t below(std::uint32_t bound) { return next() % bound; }
  bool one_in(std::uint32_t odds) { return below(odds) == 0; }

 private:
  std::uint64_t state_;
};

}  // namespace amulet::detail
