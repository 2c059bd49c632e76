// How auto chooses, on made-up times.
#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "amulet/comlib/auto/chooser.hpp"

namespace chooser_test {

using amulet::detail::Chooser;

/// Traffic whose repeats take `truth` with each candidate, and up to `noise` times that more.
struct Traffic {
  /// Returns the time taken, over that of the best candidate.
  double run(int blocks) {
    double taken = 0;
    double least = 0;
    for (; blocks > 0; --blocks) {
      const std::size_t before = chooser.incumbent();
      const Chooser::Block block = chooser.next(modelled);
      const double disturbance = 1 + (noise * std::uniform_real_distribution()(random));
      chooser.timed(block, truth[block.candidate] * disturbance);
      changes += chooser.incumbent() != before ? 1 : 0;
      taken += block.repeats * truth[block.candidate];
      least += block.repeats * std::ranges::min(truth);
    }
    return taken / least;
  }

  std::vector<double> modelled;
  std::vector<double> truth;
  double noise = 0;
  std::mt19937_64 random{1};
  Chooser chooser{truth.size(), 2};
  int changes = 0;
};

TEST_CASE(
    "a candidate that the model likes and the clock does not is tried once, and soon no more") {
  Traffic traffic{.modelled = {1e-2, 1e-3, 2e-3, 3e-3}, .truth = {1e-2, 3e-2, 4e-2, 5e-2}};
  CHECK(traffic.run(40) < 1.06);
  CHECK(traffic.run(4000) < 1.03);
  CHECK(traffic.changes == 0);
  CHECK(traffic.chooser.reason(std::vector<std::string>{"none", "a", "b", "c"}) ==
        "none: measured at 10.00 ms, and a took 3.00 times as long");
}

TEST_CASE("a candidate that wins by far takes over at its first trial") {
  Traffic traffic{.modelled = {1, 0.4, 0.2}, .truth = {1, 0.4, 0.2}};
  traffic.run(3);
  CHECK(traffic.chooser.incumbent() == 2);
  CHECK(traffic.run(1000) < 1.03);
}

TEST_CASE("a candidate that the model underrates is found, and so is a change in the network") {
  Traffic traffic{.modelled = {1e-3, 1.5e-3, 2e-3}, .truth = {1e-3, 1.4e-3, 0.8e-3}};
  traffic.run(400);
  CHECK(traffic.chooser.incumbent() == 2);
  traffic.truth[2] = 3e-3;
  traffic.run(100);
  CHECK(traffic.chooser.incumbent() == 0);
}

TEST_CASE("noise alone does not make it flap") {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    CAPTURE(seed);
    Traffic traffic{
        .modelled = {1e-3, 1e-3, 1e-3}, .truth = {1e-3, 1.02e-3, 0.98e-3}, .noise = 0.4};
    traffic.random.seed(seed);
    traffic.run(20'000);
    CHECK(traffic.changes <= 2);
  }
}

}  // namespace chooser_test
