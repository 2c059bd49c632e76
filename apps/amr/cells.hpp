// The numerics of one block: a second-order, flux-limited finite-volume scheme, an axis at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "apps/amr/quad.hpp"

namespace amr {

inline constexpr int kCells = 16;  ///< Along a block's side.
inline constexpr std::array kWind{1.0, 0.5};

/// A value for each cell along a face.
using Strip = std::array<double, kCells>;

/// The exact solution: a sharp disc and a smooth hill, carried along by the wind.
inline double density(double x, double y, double time) {
  const auto distance = [&](double centre_x, double centre_y) {
    return std::hypot(std::remainder(x - kWind[0] * time - centre_x, 1.0),
                      std::remainder(y - kWind[1] * time - centre_y, 1.0));
  };
  const double up_hill = std::max(0.0, 1 - distance(0.7, 0.6) / 0.2);
  const double hill = (1 - std::cos(std::numbers::pi * up_hill)) / 2;
  return 0.1 + hill + (distance(0.3, 0.3) < 0.125 ? 1 : 0);
}

/// Writes the part of `into` that a neighbour's strip covers, keeping the mean over any length.
inline void resample(const Quad& from, const Strip& strip, const Quad& to, int axis, Strip& into) {
  const int along = 1 - axis;
  if (from.level == to.level) {
    into = strip;
  } else if (from.level < to.level) {
    const int first = to.at[along] % 2 * kCells / 2;
    for (int i = 0; i < kCells; ++i) into[i] = strip[first + i / 2];
  } else {
    const int first = from.at[along] % 2 * kCells / 2;
    for (int i = 0; i < kCells; i += 2) into[first + i / 2] = (strip[i] + strip[i + 1]) / 2;
  }
}

/// Mean densities, as rows[x][y]. `sweep` works across rows and transposes, so that one code serves
/// both axes and its inner loops are contiguous.
struct Cells {
  std::array<Strip, kCells> rows;

  static Cells exact(const Quad& quad, double time) {
    const auto centre = [&, width = quad.width()](int axis, int i) {
      return (quad.at[axis] + (i + 0.5) / kCells) * width;
    };
    Cells cells;
    for (int i = 0; i < kCells; ++i) {
      for (int j = 0; j < kCells; ++j) cells.rows[i][j] = density(centre(0, i), centre(1, j), time);
    }
    return cells;
  }

  /// The monotonized central slope, which makes no new extremes.
  static double slope(double before, double here, double after) {
    const double left = here - before;
    const double right = after - here;
    const double centred = (left + right) / 4;
    return 2 * (std::max(0.0, std::min({left, right, centred})) +
                std::min(0.0, std::max({left, right, centred})));
  }

  /// The density that leaves each cell for the next row in a step. `courant` is how many cells the
  /// wind crosses in it.
  Cells outflow(const Strip& low_ghosts, const Strip& high_ghosts, double courant) const {
    Cells out;
    for (int i = 0; i < kCells; ++i) {
      const Strip& before = i > 0 ? rows[i - 1] : low_ghosts;
      const Strip& after = i + 1 < kCells ? rows[i + 1] : high_ghosts;
      for (int j = 0; j < kCells; ++j) {
        out.rows[i][j] = rows[i][j] + (1 - courant) / 2 * slope(before[j], rows[i][j], after[j]);
      }
    }
    return out;
  }

  void sweep(const Strip& inflow, const Cells& out, double courant) {
    Cells next;
    for (int i = 0; i < kCells; ++i) {
      const Strip& in = i > 0 ? out.rows[i - 1] : inflow;
      for (int j = 0; j < kCells; ++j) {
        next.rows[j][i] = rows[i][j] + courant * (in[j] - out.rows[i][j]);
      }
    }
    *this = next;
  }

  /// One corner, at twice the resolution and with the same mass.
  Cells refined(int corner) const {
    const auto value = [this](int i, int j) {
      return rows[std::clamp(i, 0, kCells - 1)][std::clamp(j, 0, kCells - 1)];
    };
    Cells fine;
    for (int a = 0; a < kCells; ++a) {
      for (int b = 0; b < kCells; ++b) {
        const int i = (corner / 2 * kCells + a) / 2;
        const int j = (corner % 2 * kCells + b) / 2;
        fine.rows[a][b] = rows[i][j] +
                          (a % 2 - 0.5) / 2 * slope(value(i - 1, j), rows[i][j], value(i + 1, j)) +
                          (b % 2 - 0.5) / 2 * slope(value(i, j - 1), rows[i][j], value(i, j + 1));
      }
    }
    return fine;
  }

  /// Fills one corner with the means of a child's cells.
  void absorb(int corner, const Cells& fine) {
    for (int a = 0; a < kCells; a += 2) {
      for (int b = 0; b < kCells; b += 2) {
        const double sum =
            fine.rows[a][b] + fine.rows[a][b + 1] + fine.rows[a + 1][b] + fine.rows[a + 1][b + 1];
        rows[(corner / 2 * kCells + a) / 2][(corner % 2 * kCells + b) / 2] = sum / 4;
      }
    }
  }

  /// The largest difference between two cells that share a side.
  double roughness() const {
    double most = 0;
    for (int i = 1; i < kCells; ++i) {
      for (int j = 0; j < kCells; ++j) {
        most = std::max(
            {most, std::abs(rows[i][j] - rows[i - 1][j]), std::abs(rows[j][i] - rows[j][i - 1])});
      }
    }
    return most;
  }

  /// The integral over `quad` of the absolute difference from `other`.
  double distance(const Cells& other, const Quad& quad) const {
    double sum = 0;
    for (int i = 0; i < kCells; ++i) {
      for (int j = 0; j < kCells; ++j) sum += std::abs(rows[i][j] - other.rows[i][j]);
    }
    return sum * quad.width() * quad.width() / (kCells * kCells);
  }
  double mass(const Quad& quad) const { return distance({}, quad); }
};

}  // namespace amr
