// Advection on a quadtree of blocks, which refines around sharp features and coarsens behind them.
#include <amulet/amulet.hpp>
#include <chrono>
#include <cmath>
#include <set>

#include "apps/amr/block.hpp"
#include "apps/common/command_line.hpp"

namespace amr {
namespace {

constexpr double kCourant = 0.8;  ///< On the finest level. All levels take the same time step.
constexpr int kStepsPerRegrid = 8;
constexpr int kStepsPerBalance = 8 * kStepsPerRegrid;
constexpr double kMostDrift = 1e-12;

amulet::Task<amulet::Array<Block>> create_mesh(int finest) {
  const auto mesh = amulet::Array<Block>::create_empty(amulet::with(amulet::Map{AlongCurve{}}));
  std::set<Quad> roots;
  for (int x = 0; x < 1 << kCoarsest; ++x) {
    for (int y = 0; y < 1 << kCoarsest; ++y) roots.insert({kCoarsest, {x, y}});
  }
  co_await mesh.insert_all(roots, Cells{}, roots);
  co_await mesh.call<&Block::paint>();
  for (int level = kCoarsest; level < finest; ++level) {
    co_await mesh.call<&Block::regrid>(finest);
    co_await mesh.call<&Block::paint>();
  }
  co_return mesh;
}

/// Returns the mass.
amulet::Task<double> print_census(amulet::Array<Block> mesh, int step) {
  const Census census = co_await mesh.reduce<&Block::census>(amulet::op::exact_sum);
  amulet::print("step {} blocks {} mass {:.15f}\n", step, census.blocks, census.mass);
  co_return census.mass;
}

amulet::Task<int> simulate(amulet::Arguments args) {
  int levels = 5;
  int steps = 256;
  apps::CommandLine line("amr", "Carries a disc and a hill across an adaptive mesh.");
  line.number("levels", "L", levels, "sizes of block, from 1/4 of the side down by halves", 1,
              Quad::kDeepest - kCoarsest + 1);
  line.number("steps", "S", steps, "time steps", 0);
  if (const auto exit_code = line.parse(args)) co_return *exit_code;
  const int finest = kCoarsest + levels - 1;
  const double time_step = std::ldexp(kCourant / kCells / std::ranges::max(kWind), -finest);

  const auto mesh = co_await create_mesh(finest);
  const double first_mass = co_await print_census(mesh, 0);
  const auto start = amulet::now();
  double mass = first_mass;
  Changes total;
  std::uint64_t moved = 0;
  for (int step = 0; step < steps;) {
    if (step % kStepsPerBalance == 0) moved += (co_await amulet::balance()).moved;
    const int count = std::min(kStepsPerRegrid, steps - step);
    co_await mesh.call<&Block::advance>(count, time_step);
    const Changes changes = co_await mesh.reduce<&Block::regrid>(amulet::op::sum, finest);
    total.refined += changes.refined;
    total.coarsened += changes.coarsened;
    step += count;
    if (step % kStepsPerBalance == 0 || step == steps) mass = co_await print_census(mesh, step);
  }
  const std::chrono::duration<double> elapsed = amulet::now() - start;

  const double drift = std::abs(mass - first_mass) / first_mass;
  amulet::print("refined {}\ncoarsened {}\nmoved {}\n", total.refined, total.coarsened, moved);
  amulet::print("error {:.6e}\n",
                co_await mesh.reduce<&Block::error>(amulet::op::exact_sum, steps * time_step));
  amulet::print("drift {:.1e}\nseconds {:.3f}\n", drift, elapsed.count());
  if (drift <= kMostDrift) co_return 0;
  fmt::print(stderr, "amr: mass was not conserved\n");
  co_return 1;
}

}  // namespace
}  // namespace amr

int main(int argc, char** argv) { return amulet::run(argc, argv, amr::simulate); }
