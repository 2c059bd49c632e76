// The built-in maps give equal, compact shares for any shape and PE count.
#include <cmath>

#include "amulet/runtime/objects/placement.hpp"
#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;

/// Each element's PE in row-major order, once it is known that the map and its shares agree.
Ints homes_under(detail::MapKind kind, const Ints& extents, int pes) {
  const detail::Shape shape(extents);
  const auto placement = detail::make_placement({.kind = kind}, shape, pes);
  Ints homes(shape.count(), -1);
  int faults = 0;
  for (int pe = 0; pe < pes; ++pe) {
    for (const std::uint64_t key : placement->share_of(pe, shape.count())) {
      const bool agrees = placement->home_of(detail::Key(key)) == pe;
      faults += agrees && std::exchange(homes.at(key), pe) == -1 ? 0 : 1;
    }
  }
  CHECK(faults == 0);
  CHECK(std::ranges::count(homes, -1) == 0);
  return homes;
}

std::ranges::minmax_result<int> share_sizes(const Ints& homes, int pes) {
  Ints sizes(pes);
  for (const int home : homes) ++sizes.at(home);
  return std::ranges::minmax(sizes);
}

int neighbours_parted(const Ints& homes, const Ints& extents) {
  int parted = 0;
  std::size_t stride = homes.size();
  for (const std::size_t extent : extents) {
    stride /= extent;
    for (std::size_t key = 0; key < homes.size(); ++key) {
      if (key / stride % extent + 1 < extent && homes[key] != homes[key + stride]) ++parted;
    }
  }
  return parted;
}

/// The faces between shares if each were a cube, cut down to the shape where that is thinner.
double ideal_parting(Ints extents, int pes) {
  std::ranges::sort(extents);
  const double count = std::reduce(extents.begin(), extents.end(), 1.0, std::multiplies());
  double share = count / pes;
  double parted = 0;
  for (std::size_t d = 0; d < extents.size(); ++d) {
    const double side = std::clamp(std::pow(share, 1.0 / static_cast<double>(extents.size() - d)),
                                   1.0, 1.0 * extents[d]);
    parted += count / extents[d] * (extents[d] / side - 1);
    share /= side;
  }
  return parted;
}

TEST_CASE("block, curve and round-robin shares differ by at most one element" *
          doctest::test_suite("alone")) {
  const std::vector<Ints> shapes{{0},     {1},       {97},      {0, 4},      {1, 1},
                                 {1, 50}, {50, 1},   {7, 11},   {2, 100},    {100, 2},
                                 {8, 8},  {3, 5, 7}, {9, 1, 9}, {2, 3, 4, 5}};
  for (const Ints& extents : shapes) {
    for (const int pes : {1, 2, 3, 4, 5, 6, 7, 12, 13, 16, 31, 64, 97, 500}) {
      for (const auto kind : {map::block, map::curve, map::round_robin}) {
        INFO(extents, " on ", pes, " PEs, map ", static_cast<int>(kind));
        const auto [least, most] = share_sizes(homes_under(kind, extents, pes), pes);
        CHECK(most - least <= 1);
      }
    }
  }
}

TEST_CASE("block and curve keep neighbours together" * doctest::test_suite("alone")) {
  const std::vector<Ints> shapes{{1000},   {64, 64},     {61, 67},    {8, 500},
                                 {500, 8}, {16, 16, 16}, {40, 3, 40}, {30, 30, 2}};
  for (const Ints& extents : shapes) {
    for (const int pes : {2, 3, 4, 7, 13, 16, 31, 64}) {
      INFO(extents, " on ", pes, " PEs");
      const double ideal = ideal_parting(extents, pes);
      CHECK(neighbours_parted(homes_under(map::block, extents, pes), extents) <= 1.6 * ideal);
      CHECK(neighbours_parted(homes_under(map::curve, extents, pes), extents) <= 2.5 * ideal);
    }
  }
  CHECK(neighbours_parted(homes_under(map::block, {64, 64}, 16), {64, 64}) == 2 * 3 * 64);
  CHECK(neighbours_parted(homes_under(map::block, {8, 8, 8}, 8), {8, 8, 8}) == 3 * 64);
}

TEST_CASE("the hash map spreads regular indices" * doctest::test_suite("alone")) {
  for (const int pes : {2, 7, 16}) {
    const auto [least, most] = share_sizes(homes_under(map::hash, {1000 * pes}, pes), pes);
    CHECK(least > 850);
    CHECK(most < 1150);
  }
}

}  // namespace
