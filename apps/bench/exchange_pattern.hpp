// What Amulet's and MPI's versions of the `exchange` workload have in common.
#pragma once

#include <cstdint>

namespace bench {

/// A round's size is in bytes a pair, in bytes, or in messages of 8 bytes from each PE.
enum class Pattern : std::uint8_t { alltoall, broadcast, random };

inline constexpr int kWarmUpRounds = 3;

class RandomDestinations {
 public:
  explicit RandomDestinations(int pe) : state_(88172645463325252UL + pe) {}

  int next(int pes) {
    state_ ^= state_ << 13;
    state_ ^= state_ >> 7;
    state_ ^= state_ << 17;
    return static_cast<int>((state_ >> 32) * pes >> 32);
  }

 private:
  std::uint64_t state_;
};

/// The sum of the sizes that all PEs get, in `rounds` and their warm-up.
inline std::int64_t total_received(Pattern pattern, std::int64_t size, int rounds, int pes) {
  return size * (rounds + kWarmUpRounds) * pes * (pattern == Pattern::alltoall ? pes - 1 : 1);
}

}  // namespace bench
