// The numerics of heat flow on one rectangle of the plate, with nothing parallel in them.
//
// The plate is the unit square with its rim held at 0. It has size x size inner points, and each
// step applies the explicit five-point scheme to u_t = u_xx + u_yy.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <span>
#include <vector>

namespace heat {

/// The time step over the squared spacing. The scheme is stable up to 1/4.
inline constexpr double kRatio = 0.2;

/// The plate starts as a sum of waves, each of which fades at a known rate.
struct Wave {
  int down;  ///< Half periods.
  int across;
  double height;

  /// Of the height after `steps`, in the equation's own solution.
  double fading(int size, std::int64_t steps) const {
    const double angle = std::numbers::pi / (size + 1);
    return std::exp(-kRatio * angle * angle * (down * down + across * across) *
                    static_cast<double>(steps));
  }
};
inline constexpr std::array<Wave, 3> kWaves{{{1, 1, 1.0}, {2, 3, 0.5}, {7, 4, 0.25}}};

/// How far a correct run can be from the analytic solution: what the scheme itself gets wrong of
/// each wave's fading, and rounding.
inline double error_bound(int size, std::int64_t steps) {
  const double angle = std::numbers::pi / (size + 1);
  const auto count = static_cast<double>(steps);
  double bound = 16 * std::numeric_limits<double>::epsilon() * (count + 1);
  for (const Wave& wave : kWaves) {
    const double factor =
        1 - 2 * kRatio * (2 - std::cos(wave.down * angle) - std::cos(wave.across * angle));
    bound += wave.height * std::abs(std::pow(factor, count) - wave.fading(size, steps));
  }
  return bound;
}

/// Consecutive rows or columns of the plate.
struct Range {
  int first = 0;
  int count = 0;

  /// One of `parts` nearly equal shares of `size`.
  static Range share(int size, int part, int parts) {
    const auto start = [&](std::int64_t p) { return static_cast<int>(p * size / parts); };
    return {start(part), start(part + 1) - start(part)};
  }
};

enum class Side : std::uint8_t { north, south, west, east };
inline constexpr std::array kSides{Side::north, Side::south, Side::west, Side::east};

constexpr Side opposite(Side side) { return static_cast<Side>(static_cast<int>(side) ^ 1); }

class Patch {
 public:
  Patch() = default;
  Patch(int size, Range rows, Range columns)
      : size_(size), rows_(rows), columns_(columns), now_(offset(rows.count + 1, -1)) {
    visit_solution(0, [this](std::size_t at, double exact) { now_[at] = exact; });
  }

  /// The points along one side, valid until the next `step`.
  std::span<const double> edge(Side side) {
    if (side == Side::north) return row(0);
    if (side == Side::south) return row(rows_.count - 1);
    std::vector<double>& kept = side == Side::west ? west_.edge : east_.edge;
    const int column = side == Side::west ? 0 : columns_.count - 1;
    for (auto r = std::ssize(kept); r < rows_.count; ++r) kept.push_back(now_[offset(r, column)]);
    return kept;
  }

  /// Takes the neighbour's edge for the next step. A side that never gets one is the rim.
  void set_ghosts(Side side, std::span<const double> edge) {
    if (side == Side::north || side == Side::south) {
      std::ranges::copy(edge, &now_[offset(side == Side::north ? -1 : rows_.count, 0)]);
    } else {
      (side == Side::west ? west_ : east_).ghosts.assign(edge.begin(), edge.end());
    }
  }

  void step() {
    next_.resize(now_.size());
    for (int r = 0; r < rows_.count; ++r) {
      if (!west_.ghosts.empty()) now_[offset(r, -1)] = west_.ghosts[r];
      if (!east_.ghosts.empty()) now_[offset(r, columns_.count)] = east_.ghosts[r];
      step_row(&now_[offset(r, 0)], &next_[offset(r, 0)]);
      if (!west_.edge.empty()) west_.edge[r] = next_[offset(r, 0)];
      if (!east_.edge.empty()) east_.edge[r] = next_[offset(r, columns_.count - 1)];
    }
    now_.swap(next_);
  }

  /// The largest distance from the analytic solution after `steps`, or NaN if any point is.
  double error(std::int64_t steps) const {
    double worst = 0;
    visit_solution(steps, [&](std::size_t at, double exact) {
      const double distance = std::abs(now_[at] - exact);
      if (distance > worst || std::isnan(distance)) worst = distance;
    });
    return worst;
  }

  /// A wrapping sum of a hash of each point's place and bits, so patches add up in any order.
  std::uint64_t checksum() const {
    std::uint64_t sum = 0;
    for (int r = 0; r < rows_.count; ++r) {
      std::uint64_t place = static_cast<std::uint64_t>(rows_.first + r) * size_ + columns_.first;
      for (const double value : row(r)) {
        const std::uint64_t hash = (std::bit_cast<std::uint64_t>(value) ^ (++place * kOdd)) * kOdd;
        sum += (hash ^ (hash >> 32)) * kOdd;
      }
    }
    return sum;
  }

  Range rows() const { return rows_; }
  Range columns() const { return columns_; }
  /// Counted from this patch's first.
  std::span<const double> row(int r) const {
    return std::span(now_).subspan(offset(r, 0), columns_.count);
  }

  void pup(auto& p) { p | size_ | rows_ | columns_ | now_; }

 private:
  /// A column is a cache miss a point, so `step` deals with it while it is at each row anyway.
  struct Flank {
    std::vector<double> edge;
    std::vector<double> ghosts;
  };

  void step_row(const double* __restrict u, double* __restrict out) const {
    const std::ptrdiff_t down = columns_.count + 2;
    for (std::ptrdiff_t c = 0; c < columns_.count; ++c) {
      const double around = (u[c - 1] + u[c + 1]) + (u[c - down] + u[c + down]);
      out[c] = (1 - 4 * kRatio) * u[c] + kRatio * around;
    }
  }

  static constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;

  /// Rows and columns -1 and `count` are the ghosts.
  std::size_t offset(int r, int c) const {
    return static_cast<std::size_t>(r + 1) * (columns_.count + 2) + (c + 1);
  }

  void visit_solution(std::int64_t steps, const auto& visit) const {
    using Parts = std::array<double, kWaves.size()>;
    const auto sine = [this](int half_periods, int point) {
      return std::sin(std::numbers::pi * half_periods * (point + 1) / (size_ + 1));
    };
    std::vector<Parts> across(columns_.count);
    for (std::size_t w = 0; w < kWaves.size(); ++w) {
      const double height = kWaves[w].height * kWaves[w].fading(size_, steps);
      for (int c = 0; c < columns_.count; ++c) {
        across[c][w] = height * sine(kWaves[w].across, columns_.first + c);
      }
    }
    for (int r = 0; r < rows_.count; ++r) {
      Parts down;
      for (std::size_t w = 0; w < down.size(); ++w) down[w] = sine(kWaves[w].down, rows_.first + r);
      for (int c = 0; c < columns_.count; ++c) {
        double exact = 0;
        for (std::size_t w = 0; w < down.size(); ++w) exact += down[w] * across[c][w];
        visit(offset(r, c), exact);
      }
    }
  }

  int size_ = 0;
  Range rows_;
  Range columns_;
  std::vector<double> now_;
  std::vector<double> next_;
  Flank west_;
  Flank east_;
};

}  // namespace heat
