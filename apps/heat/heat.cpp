// Heat flow across a square plate, cut into tiles that trade their edges at each step.
#include <algorithm>
#include <amulet/process.hpp>
#include <amulet/with_mpi.hpp>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <system_error>

#include "apps/common/command_line.hpp"
#include "apps/heat/hdf5_file.hpp"
#include "apps/heat/patch.hpp"
#include "apps/heat/picture.hpp"

namespace heat {
namespace {

/// What a process's tiles have handed in to be written.
struct Tray {
  std::mutex mutex;
  std::vector<Rectangle> rectangles;
};

struct Scribe : amulet::NodeBranch<Scribe> {
  /// Gives the reason for a failure, or nothing.
  amulet::Task<std::string> write(amulet::PerProcess<Tray> tray, std::string path, int size) const {
    co_return co_await amulet::with_mpi(
        [&](MPI_Comm processes) { return write_hdf5(processes, path, size, tray->rectangles); });
  }
};

class Tile : public amulet::Element<Tile, amulet::Index<2>> {
 public:
  Tile() = default;
  explicit Tile(int size) : patch_(size, share(size, 0), share(size, 1)) {}

  amulet::Inbox<Side, std::vector<double>> halo;

  amulet::Task<> advance(std::int64_t first, std::int64_t end) {
    const auto neighbours = find_neighbours();
    for (std::int64_t step = first; step < end; ++step) {
      for (const auto& [side, tile] : neighbours) {
        tile.send<&Tile::halo>(amulet::Tag{step}, opposite(side), patch_.edge(side));
      }
      for (std::size_t left = neighbours.size(); left > 0; --left) {
        const auto [side, edge] = co_await halo.receive(amulet::Tag{step});
        patch_.set_ghosts(side, edge);
      }
      patch_.step();
    }
  }

  double error(std::int64_t steps) const { return patch_.error(steps); }
  std::uint64_t checksum() const { return patch_.checksum(); }
  std::vector<Piece> draw(int size) const { return {piece_of(patch_, size)}; }
  void hand_in(const amulet::PerProcess<Tray>& tray) const {
    Rectangle copy(patch_);
    const std::lock_guard lock(tray->mutex);
    tray->rectangles.push_back(std::move(copy));
  }

  void pup(auto& p) { p | patch_; }

 private:
  Range share(int size, int axis) const {
    return Range::share(size, my_index()[axis], my_array().shape()[axis]);
  }

  std::vector<std::pair<Side, amulet::Proxy<Tile>>> find_neighbours() const {
    const auto tiles = my_array();
    const auto [row, column] = my_index();
    const auto [rows, columns] = tiles.shape();
    std::vector<std::pair<Side, amulet::Proxy<Tile>>> found;
    if (row > 0) found.emplace_back(Side::north, tiles[{row - 1, column}]);
    if (row + 1 < rows) found.emplace_back(Side::south, tiles[{row + 1, column}]);
    if (column > 0) found.emplace_back(Side::west, tiles[{row, column - 1}]);
    if (column + 1 < columns) found.emplace_back(Side::east, tiles[{row, column + 1}]);
    return found;
  }

  Patch patch_;
};

/// What a checkpoint holds, besides the tiles themselves.
struct Run {
  int size = 1024;
  int tiles = 8;
  std::int64_t steps = 1000;
  std::int64_t step = 0;
  amulet::Array<Tile> plate;
};

struct Outputs {
  std::string png;
  std::string hdf5;
  std::string checkpoint;
  std::int64_t every = 1000;
};

/// A restored run gives the defaults. Returns an exit code if there is nothing to run.
std::optional<int> read_arguments(const amulet::Arguments& args, Run& run, Outputs& outputs) {
  const Run saved = run;
  apps::CommandLine line("heat", "Solves the heat equation on a square, and checks the result.");
  line.number("size", "N", run.size, "grid points along a side", 1, 1 << 24);
  line.number("tiles", "T", run.tiles, "tiles along a side; more than N means N", 1);
  line.number("steps", "S", run.steps, "time steps", 0);
  line.text("png", "FILE", outputs.png, "draw the final temperatures");
  line.text("hdf5", "FILE", outputs.hdf5, "write them as one HDF5 dataset");
  line.text("checkpoint", "DIR", outputs.checkpoint, "save the run there; +restart DIR resumes it");
  line.number("every", "STEPS", outputs.every, "steps between checkpoints", 1);
  if (const auto exit_code = line.parse(args)) return exit_code;

  run.tiles = std::min(run.tiles, run.size);
  if (line.given("every") && !line.given("checkpoint")) {
    return line.refuse("--every needs --checkpoint DIR");
  }
  if (saved.plate && (run.size != saved.size || run.tiles != saved.tiles || run.steps < run.step)) {
    return line.refuse(fmt::format("the checkpoint has --size {} --tiles {}, and is at step {}",
                                   saved.size, saved.tiles, saved.step));
  }
  return std::nullopt;
}

/// The tiles run on their own until there is progress to show or a checkpoint to take.
amulet::Task<> advance(Run& run, const Outputs& outputs) {
  const bool watched = apps::on_terminal();
  const bool saving = !outputs.checkpoint.empty();
  while (run.step < run.steps) {
    std::int64_t count = run.steps - run.step;
    if (watched) count = std::min(count, run.steps / 100 + 1);
    if (saving) count = std::min(count, outputs.every - run.step % outputs.every);
    co_await run.plate.call<&Tile::advance>(run.step, run.step + count);
    run.step += count;
    if (watched) {
      amulet::print("\rstep {} of {}{}", run.step, run.steps, run.step == run.steps ? "\n" : "");
      amulet::flush();
    }
    if (saving && run.step % outputs.every == 0)
      co_await amulet::checkpoint(outputs.checkpoint, run);
  }
}

/// Gives the reason for a failure, or nothing.
amulet::Task<std::string> save_as_hdf5(const Run& run, const std::string& path) try {
  const auto tray = co_await amulet::per_process<Tray>();
  co_await run.plate.call<&Tile::hand_in>(tray);
  co_return co_await amulet::NodeGroup<Scribe>::create().reduce<&Scribe::write>(
      amulet::op::max, tray, path, run.size);
} catch (const amulet::Error& error) {
  co_return error.what();
}

int fail_to_write(const std::string& path, const std::string& cause) {
  fmt::print(stderr, "heat: cannot write {}: {}\n", path, cause);
  return 1;
}

amulet::Task<int> report(const Run& run, const Outputs& outputs) {
  const double error = co_await run.plate.reduce<&Tile::error>(amulet::op::max, run.step);
  const double bound = error_bound(run.size, run.step);
  amulet::print("error {:.3e} (the scheme allows {:.3e})\n", error, bound);
  amulet::print("checksum {}\n", co_await run.plate.reduce<&Tile::checksum>(amulet::op::sum));
  if (!outputs.png.empty()) {
    const auto pieces = co_await run.plate.reduce<&Tile::draw>(amulet::op::concat, run.size);
    if (!write_png(outputs.png, pieces, run.size)) {
      co_return fail_to_write(outputs.png, std::generic_category().message(errno));
    }
  }
  if (!outputs.hdf5.empty()) {
    const std::string failure = co_await save_as_hdf5(run, outputs.hdf5);
    if (!failure.empty()) co_return fail_to_write(outputs.hdf5, failure);
  }
  if (error <= bound) co_return 0;
  fmt::print(stderr, "heat: the result is too far from the analytic solution\n");
  co_return 1;
}

amulet::Task<int> solve(amulet::Arguments args) {
  Run run;
  Outputs outputs;
  const bool resumed = co_await amulet::restore(run);
  if (const auto exit_code = read_arguments(args, run, outputs)) co_return *exit_code;
  amulet::print("{0} x {0} points in {1} x {1} tiles, {2} steps\n", run.size, run.tiles, run.steps);
  if (resumed) {
    amulet::print("resuming at step {}\n", run.step);
  } else {
    run.plate = amulet::Array<Tile>::create({run.tiles, run.tiles}, run.size);
    co_await run.plate.ready();
  }

  const auto start = amulet::now();
  co_await advance(run, outputs);
  const std::chrono::duration<double> elapsed = amulet::now() - start;
  amulet::print("seconds {:.3f}\n", elapsed.count());
  co_return co_await report(run, outputs);
}

}  // namespace
}  // namespace heat

int main(int argc, char** argv) { return amulet::run(argc, argv, heat::solve); }
