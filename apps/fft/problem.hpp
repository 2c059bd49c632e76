// The NAS FT benchmark's problem, a plane at a time: diffusion of a random field in a periodic box.
#pragma once

#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <vector>

namespace fft {

using Complex = std::complex<double>;
/// Rows along x, one after another.
using Rows = std::vector<Complex>;

inline constexpr int kSteps = 6;

/// The benchmark's random numbers: x = 5^13 x mod 2^46.
class Generator {
 public:
  explicit Generator(std::uint64_t skipped) {
    for (std::uint64_t power = kMultiplier; skipped != 0; skipped /= 2, power *= power) {
      if (skipped % 2 == 1) state_ *= power;
    }
  }
  double next() {
    state_ = state_ * kMultiplier % (std::uint64_t{1} << 46);
    return static_cast<double>(state_) * 0x1p-46;
  }

 private:
  static constexpr std::uint64_t kMultiplier = 1220703125;
  std::uint64_t state_ = 314159265;
};

struct Grid {
  int nx = 0;
  int ny = 0;
  int nz = 0;

  Rows first_plane(int z) const {
    Rows plane(static_cast<std::size_t>(ny) * nx);
    Generator random(2 * plane.size() * z);
    for (Complex& point : plane) point = {random.next(), random.next()};
    return plane;
  }

  /// What is left of the spectrum's plane `y` after `step` steps.
  void decay(const Rows& spectrum, int y, int step, Rows& out) const {
    const auto factor = [step](int wave, int extent) {
      const double folded = wave < extent / 2 ? wave : wave - extent;
      return std::exp(-4e-6 * std::numbers::pi * std::numbers::pi * step * folded * folded);
    };
    std::vector<double> along_x(nx);
    for (int x = 0; x < nx; ++x) along_x[x] = factor(x, nx);
    out.resize(spectrum.size());
    for (int z = 0; z < nz; ++z) {
      const double of_row = factor(y, ny) * factor(z, nz);
      for (int x = 0; x < nx; ++x) out[z * nx + x] = spectrum[z * nx + x] * (of_row * along_x[x]);
    }
  }

  /// Plane `z`'s part of the checksum, from an inverse transform that has not been scaled.
  Complex sample(const Rows& plane, int z) const {
    Complex sum;
    for (int q = 1; q <= 1024; ++q) {
      if (5 * q % nz == z) sum += plane[3 * q % ny * nx + q % nx];
    }
    return sum / (static_cast<double>(nx) * ny * nz);
  }
};

}  // namespace fft
