// FFTW's plans for one plane of the grid. Only one thread may plan, and any may run a plan, so each
// process shares one set.
#pragma once

#include <fftw3.h>

#include <algorithm>
#include <array>
#include <memory>

#include "apps/fft/problem.hpp"

namespace fft {

/// Forward is the benchmark's, with the kernel exp(+2 pi i ...), which FFTW calls backward.
enum class Direction : std::uint8_t { forward, inverse };

class Transforms {
 public:
  Transforms() = default;
  explicit Transforms(const Grid& grid) : grid_(grid) { plan(); }

  const Grid& grid() const { return grid_; }
  /// For a plane of constant z.
  void along_x_and_y(Direction direction, Rows& plane) const { run(xy_, direction, plane); }
  /// For a plane of constant y.
  void along_z(Direction direction, Rows& plane) const { run(z_, direction, plane); }

  void pup(auto& p) {
    p | grid_;
    if (p.unpacking()) plan();
  }

 private:
  using Plans = std::array<std::shared_ptr<fftw_plan_s>, 2>;

  static fftw_complex* data_of(Rows& rows) { return reinterpret_cast<fftw_complex*>(rows.data()); }
  static void run(const Plans& plans, Direction direction, Rows& plane) {
    fftw_execute_dft(plans[static_cast<int>(direction)].get(), data_of(plane), data_of(plane));
  }

  /// Measuring takes a moment, but estimated plans for these sizes can be several times as slow.
  void plan() {
    const auto [nx, ny, nz] = grid_;
    Rows model(static_cast<std::size_t>(nx) * std::max(ny, nz));
    fftw_complex* data = data_of(model);
    for (const int way : {0, 1}) {
      const int sign = way == 0 ? FFTW_BACKWARD : FFTW_FORWARD;
      xy_[way].reset(fftw_plan_dft_2d(ny, nx, data, data, sign, FFTW_MEASURE), fftw_destroy_plan);
      z_[way].reset(fftw_plan_many_dft(1, &grid_.nz, nx, data, nullptr, nx, 1, data, nullptr, nx, 1,
                                       sign, FFTW_MEASURE),
                    fftw_destroy_plan);
    }
  }

  Grid grid_;
  Plans xy_;
  Plans z_;
};

}  // namespace fft
