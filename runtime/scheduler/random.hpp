// Seeded choices that come out the same with every compiler and library.
#pragma once

#include <cstdint>
#include <random>

namespace amulet::detail {

class Random {
 public:
  Random(std::uint64_t seed, int stream) {
    std::seed_seq mixed{seed & 0xffffffffU, seed >> 32, static_cast<std::uint64_t>(stream)};
    engine_.seed(mixed);
  }

  /// In [0, bound), for a bound far under 2^31.
  std::uint32_t below(std::uint32_t bound) { return (engine_() >> 4) % bound; }
  bool one_in(std::uint32_t odds) { return below(odds) == 0; }

 private:
  std::minstd_rand engine_;
};

}  // namespace amulet::detail
