// Particles, the Plummer sphere that they start in, and the curve along which they are sorted.
//
// The constant of gravity and the total mass are 1, and the sphere's energy is about -1/4.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace nbody {

using Vector = std::array<double, 3>;
using CurveKey = std::uint64_t;

inline double squared(const Vector& v) { return (v[0] * v[0]) + (v[1] * v[1]) + (v[2] * v[2]); }

struct Particle {
  CurveKey key = 0;
  std::int64_t id = 0;
  std::int64_t work = 1;  ///< How many sources its last force came from.
  Vector position{};
  Vector velocity{};
  Vector acceleration{};
  double potential = 0;
};

struct Box {
  static constexpr double kFar = std::numeric_limits<double>::max();

  void add(const Box& other) {
    for (int d = 0; d < 3; ++d) {
      low[d] = std::min(low[d], other.low[d]);
      high[d] = std::max(high[d], other.high[d]);
    }
  }
  double longest_side() const {
    return std::max({high[0] - low[0], high[1] - low[1], high[2] - low[2]});
  }
  double squared_distance_to(const Vector& point) const {
    Vector gap;
    for (int d = 0; d < 3; ++d) gap[d] = std::max({low[d] - point[d], point[d] - high[d], 0.0});
    return squared(gap);
  }
  double squared_distance_of_corner_from(const Vector& point) const {
    Vector gap;
    for (int d = 0; d < 3; ++d) gap[d] = std::max(point[d] - low[d], high[d] - point[d]);
    return squared(gap);
  }

  Vector low{kFar, kFar, kFar};
  Vector high{-kFar, -kFar, -kFar};
};

/// A point's place on the Z-order curve through a cube that holds `world`.
inline CurveKey key_of(const Vector& point, const Box& world) {
  constexpr int kBits = 21;
  const double scale = ((1 << kBits) - 1) / world.longest_side();
  CurveKey key = 0;
  for (int d = 0; d < 3; ++d) {
    const auto cell = static_cast<CurveKey>((point[d] - world.low[d]) * scale);
    for (int bit = 0; bit < kBits; ++bit) key |= (cell >> bit & 1) << ((3 * bit) + d);
  }
  return key;
}

/// A particle's own random numbers, so that it is the same wherever it is made.
class Dice {
 public:
  explicit Dice(std::int64_t id) : state_(static_cast<std::uint64_t>(id) << 20) {}

  /// Above 0 and under 1.
  double roll() {
    std::uint64_t bits = ++state_;
    for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 31)) * 0x9e3779b97f4a7c15;
    return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
  }
  Vector in_any_direction(double length) {
    const double z = (2 * roll()) - 1;
    const double angle = 2 * std::numbers::pi * roll();
    const double across = length * std::sqrt(1 - (z * z));
    return {across * std::cos(angle), across * std::sin(angle), length * z};
  }

 private:
  std::uint64_t state_;
};

/// By the recipe of Aarseth, Hénon and Wielen (1974), without the outermost 0.1% of the mass.
inline Particle plummer_particle(std::int64_t id) {
  constexpr double kScale = 3 * std::numbers::pi / 16;
  Dice dice(id);
  const double radius = 1 / std::sqrt(std::pow(0.999 * dice.roll(), -2.0 / 3) - 1);
  double part = dice.roll();  // Of the speed of escape.
  while (0.1 * dice.roll() > part * part * std::pow(1 - (part * part), 3.5)) part = dice.roll();
  const double escape = std::sqrt(2 / kScale) * std::pow(1 + (radius * radius), -0.25);
  return {.id = id,
          .position = dice.in_any_direction(kScale * radius),
          .velocity = dice.in_any_direction(part * escape)};
}

}  // namespace nbody
