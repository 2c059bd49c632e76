// Barnes-Hut gravity on a Plummer sphere. Nothing that is computed depends on where a piece is.
#include <amulet/compose.hpp>
#include <bit>
#include <chrono>

#include "apps/common/command_line.hpp"
#include "apps/nbody/piece.hpp"

namespace nbody {
namespace {

/// It bounds what every process holds of the whole: the top of the tree, and the cuts.
constexpr int kMostPieces = 4096;
constexpr int kStepsBetweenBalancings = 8;

struct Enclose {
  void operator()(Box& into, const Box& other) const { into.add(other); }
  void pup(auto& /*p*/) {}
};

/// The keys that cut the samples into `pieces` stretches of equal work.
std::vector<CurveKey> choose_cuts(std::vector<Sample> samples, int pieces) {
  std::ranges::sort(samples);
  double total = 0;
  for (const auto& [key, work] : samples) total += static_cast<double>(work);
  std::vector<CurveKey> cuts;
  double before = 0;
  for (const auto& [key, work] : samples) {
    cuts.resize(static_cast<std::size_t>(before / total * pieces), key);
    before += static_cast<double>(work);
  }
  return cuts;
}

struct Galaxy {
  /// With a `time` of 0 it only finds the forces.
  amulet::Task<> advance(double time) const {
    const Box world = co_await pieces.reduce<&Piece::drift>(Enclose{}, time);
    const std::vector<CurveKey> cuts = choose_cuts(
        co_await pieces.reduce<&Piece::sample>(amulet::op::concat, world), pieces.shape());
    co_await amulet::finish([&] { pieces.broadcast<&Piece::trade>(cuts); });
    const std::vector<Summary> summaries = co_await pieces.gather<&Piece::build>();
    const auto top = co_await amulet::share(build_top(summaries, model.theta));
    co_await pieces.call<&Piece::accelerate>(top, time);
    co_await amulet::when_all(cache.clear(), top.destroy());
  }

  amulet::Future<double> energy() const {
    return pieces.reduce<&Piece::energy>(amulet::op::exact_sum);
  }

  /// The root mean square of the relative error of some particles' forces.
  amulet::Task<double> force_error() const {
    constexpr std::int64_t kProbes = 480;
    auto probes = co_await pieces.reduce<&Piece::probes>(amulet::op::concat, kProbes);
    std::ranges::sort(probes, {}, &Particle::id);
    const auto exact = co_await pieces.reduce<&Piece::pull_directly>(amulet::op::exact_sum, probes);
    double sum = 0;
    for (std::size_t i = 0; i < probes.size(); ++i) {
      Vector error = probes[i].acceleration;
      for (int d = 0; d < 3; ++d) error[d] -= exact[i][d];
      sum += squared(error) / squared(exact[i]);
    }
    co_return std::sqrt(sum / static_cast<double>(probes.size()));
  }

  Model model;
  Chunks cache;
  amulet::Array<Piece> pieces;
};

amulet::Task<int> simulate(amulet::Arguments args) {
  Model model;
  std::int64_t steps = 10;
  int pieces = 0;
  apps::CommandLine line("nbody", "Follows a star cluster under Barnes-Hut gravity.");
  line.number("particles", "N", model.particles, "stars of equal mass", 2, std::int64_t{1} << 40);
  line.number("steps", "S", steps, "time steps", 0);
  line.number("theta", "T", model.theta, "the opening angle; 0 sums directly", 0, 2);
  line.number("pieces", "P", pieces, "pieces of the tree; by default about N / 2000", 1,
              kMostPieces);
  if (const auto exit_code = line.parse(args)) co_return *exit_code;
  if (pieces == 0) {
    const auto wanted = std::bit_ceil(static_cast<std::uint64_t>(model.particles / 2048));
    pieces = static_cast<int>(std::clamp<std::uint64_t>(wanted, 16, kMostPieces));
  }

  const auto cache = Chunks::create();
  const Galaxy galaxy{model, cache, amulet::Array<Piece>::create(pieces, model, cache)};
  co_await galaxy.advance(0);
  const double first_energy = co_await galaxy.energy();
  const auto start = amulet::now();
  for (std::int64_t step = 1; step <= steps; ++step) {
    // The sort evens out the pieces, and this the PEs, which may differ in speed and in pieces.
    if (step % kStepsBetweenBalancings == 0) co_await amulet::balance(amulet::balancer::curve);
    co_await galaxy.advance(kTimeStep);
  }
  const std::chrono::duration<double> elapsed = amulet::now() - start;

  amulet::print("force error {}\n", co_await galaxy.force_error());
  const double energy = co_await galaxy.energy();
  amulet::print("energy {} (drift {:.3e})\n", energy,
                (energy - first_energy) / std::abs(first_energy));
  amulet::print("seconds {:.3f}\n", elapsed.count());
  co_return 0;
}

}  // namespace
}  // namespace nbody

int main(int argc, char** argv) { return amulet::run(argc, argv, nbody::simulate); }
