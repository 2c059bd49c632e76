// Edges, and the R-MAT way of making them up.
#pragma once

#include <cstdint>

namespace graph {

using Id = std::uint64_t;

struct Edge {
  Id from;
  Id to;
};

/// Maps the 64-bit numbers one to one onto themselves, with no pattern left: SplitMix64's mixer.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// A random graph with a few very busy vertices, with Graph 500's chances.
struct Rmat {
  int scale = -1;
  int edge_factor = 16;
  int seed = 1;

  std::uint64_t vertices() const { return std::uint64_t{1} << scale; }
  std::uint64_t edges() const { return vertices() * edge_factor; }

  /// It depends on nothing but `number`, so any PE can make any edge.
  Edge edge(std::uint64_t number) const {
    const std::uint64_t stream = scramble(scramble(seed) + number);
    Edge edge{0, 0};
    for (int bit = 0; bit < scale; ++bit) {
      const std::uint64_t draw = scramble(stream + bit) % 100;
      const int quadrant = (draw >= 57 ? 1 : 0) + (draw >= 76 ? 1 : 0) + (draw >= 95 ? 1 : 0);
      edge = {2 * edge.from + quadrant / 2, 2 * edge.to + quadrant % 2};
    }
    return edge;
  }
};

}  // namespace graph
