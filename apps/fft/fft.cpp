// The NAS FT benchmark: 3-D Fourier transforms, with an all-to-all transpose in the middle of each.
#include <algorithm>
#include <amulet/amulet.hpp>
#include <chrono>
#include <span>

#include "apps/common/command_line.hpp"
#include "apps/fft/problem.hpp"
#include "apps/fft/transforms.hpp"

namespace fft {
namespace {

/// Holds some planes of constant z of the field, and some of constant y of its spectrum.
class Slab : public amulet::Element<Slab> {
 public:
  Slab() = default;
  explicit Slab(amulet::Shared<Transforms> transforms)
      : transforms_(transforms),
        slabs_(my_array().via("transpose", amulet::comlib::EachToMany{})) {}

  amulet::Task<> find_spectrum() {
    const Grid grid = transforms_->grid();
    const Planes zs = share(grid.nz, my_index());
    clear_blocks(zs, grid.ny);
    for (int z = zs.first; z < zs.end; ++z) {
      Rows plane = grid.first_plane(z);
      transforms_->along_x_and_y(Direction::forward, plane);
      deal_rows(plane);
    }
    co_await exchange();
    const Planes ys = share(grid.ny, my_index());
    for (int y = ys.first; y < ys.end; ++y) {
      collect_rows(ys, y, spectrum_.emplace_back());
      transforms_->along_z(Direction::forward, spectrum_.back());
    }
  }

  /// Finds the field after `step` steps, and gives this slab's part of its checksum.
  amulet::Task<Complex> evolve(int step) {
    const Grid grid = transforms_->grid();
    const Planes ys = share(grid.ny, my_index());
    clear_blocks(ys, grid.nz);
    Rows plane;
    for (int y = ys.first; y < ys.end; ++y) {
      grid.decay(spectrum_[y - ys.first], y, step, plane);
      transforms_->along_z(Direction::inverse, plane);
      deal_rows(plane);
    }
    co_await exchange();
    const Planes zs = share(grid.nz, my_index());
    Complex checksum;
    for (int z = zs.first; z < zs.end; ++z) {
      collect_rows(zs, z, plane);
      transforms_->along_x_and_y(Direction::inverse, plane);
      checksum += grid.sample(plane, z);
    }
    co_return checksum;
  }

  void pup(auto& p) { p | transforms_ | slabs_ | spectrum_; }

 private:
  struct Planes {
    int first;
    int end;

    std::size_t count() const { return end - first; }
  };

  int slabs() const { return slabs_.shape(); }
  std::size_t row_length() const { return transforms_->grid().nx; }
  Planes share(int extent, int slab) const {
    return {slab * extent / slabs(), (slab + 1) * extent / slabs()};
  }

  void clear_blocks(Planes mine, int rows) {
    blocks_.resize(slabs());
    for (int slab = 0; slab < slabs(); ++slab) {
      blocks_[slab].clear();
      blocks_[slab].reserve(mine.count() * share(rows, slab).count() * row_length());
    }
  }

  void deal_rows(std::span<const Complex> plane) {
    const int rows = static_cast<int>(plane.size() / row_length());
    for (int slab = 0; slab < slabs(); ++slab) {
      const Planes theirs = share(rows, slab);
      const auto part = plane.subspan(theirs.first * row_length(), theirs.count() * row_length());
      blocks_[slab].insert(blocks_[slab].end(), part.begin(), part.end());
    }
  }

  /// Replaces each block with the one that its slab had for this one.
  amulet::Task<> exchange() {
    for (int slab = 0; slab < slabs(); ++slab) {
      slabs_[slab].send<&Slab::arrivals_>(amulet::Tag{}, my_index(), std::move(blocks_[slab]));
    }
    slabs_.end_round();
    for (int left = slabs(); left > 0; --left) {
      auto [from, block] = co_await arrivals_.receive();
      blocks_[from] = std::move(block);
    }
  }

  void collect_rows(Planes mine, int which, Rows& plane) const {
    plane.clear();
    for (const std::span<const Complex> block : blocks_) {
      const std::size_t stride = mine.count() * row_length();
      for (std::size_t at = (which - mine.first) * row_length(); at < block.size(); at += stride) {
        const auto row = block.subspan(at, row_length());
        plane.insert(plane.end(), row.begin(), row.end());
      }
    }
  }

  amulet::Shared<Transforms> transforms_;
  amulet::Array<Slab> slabs_;
  std::vector<Rows> spectrum_;
  /// For each slab, the rows where its planes cross this one's, in the order of the sender's.
  /// Between transposes they are kept only for their memory.
  std::vector<Rows> blocks_;
  amulet::Inbox<int, Rows> arrivals_;
};

Grid grid_of(const std::string& size_class) {
  if (size_class == "S") return {64, 64, 64};
  if (size_class == "W") return {128, 128, 32};
  return {256, 256, 128};
}

amulet::Task<int> benchmark(amulet::Arguments args) {
  std::string size_class = "S";
  int count = 4 * amulet::num_pes();
  apps::CommandLine line("fft", "Runs the NAS FT benchmark.");
  line.choice("class", {"S", "W", "A"}, size_class,
              "64 x 64 x 64, 128 x 128 x 32 or 256 x 256 x 128");
  line.number("slabs", "N", count, "objects to cut the grid into; at most one a plane", 1);
  if (const auto exit_code = line.parse(args)) co_return *exit_code;
  const Grid grid = grid_of(size_class);
  count = std::min({count, grid.ny, grid.nz});
  amulet::print("{} x {} x {} points in {} slabs\n", grid.nx, grid.ny, grid.nz, count);

  const auto slabs = amulet::Array<Slab>::create(count, co_await amulet::share(Transforms(grid)));
  const auto start = amulet::now();
  co_await slabs.call<&Slab::find_spectrum>();
  for (int step = 1; step <= kSteps; ++step) {
    const Complex checksum = co_await slabs.reduce<&Slab::evolve>(amulet::op::sum, step);
    amulet::print("step {} checksum {:.12f} {:.12f}\n", step, checksum.real(), checksum.imag());
  }
  const std::chrono::duration<double> elapsed = amulet::now() - start;
  amulet::print("seconds {:.3f}\n", elapsed.count());
  co_return 0;
}

}  // namespace
}  // namespace fft

int main(int argc, char** argv) { return amulet::run(argc, argv, fft::benchmark); }
