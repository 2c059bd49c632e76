// The softened pull of point masses on a few particles at a time.
#pragma once

#include <array>
#include <cmath>
#include <span>

#include "apps/nbody/particles.hpp"

namespace nbody {

inline constexpr double kSoftening = 0.02;

struct Source {
  Vector position{};
  double mass = 0;
};

/// Particles that lie close together, and so walk the tree as one.
class Bucket {
 public:
  static constexpr std::size_t kMost = 48;

  explicit Bucket(std::span<Particle> particles) : particles_(particles) {
    for (std::size_t i = 0; i < particles.size(); ++i) {
      const Vector& position = particles[i].position;
      box_.add({position, position});
      for (int d = 0; d < 3; ++d) at_[d][i] = position[d];
    }
  }

  const Box& box() const { return box_; }

  void feel(Source source) {
    ++sources_;
    for (std::size_t i = 0; i < particles_.size(); ++i) {
      const double x = source.position[0] - at_[0][i];
      const double y = source.position[1] - at_[1][i];
      const double z = source.position[2] - at_[2][i];
      const double inverse = 1 / std::sqrt((x * x) + (y * y) + (z * z) + (kSoftening * kSoftening));
      const double depth = source.mass * inverse;
      const double pull = depth * inverse * inverse;
      depth_[i] += depth;
      pull_[0][i] += pull * x;
      pull_[1][i] += pull * y;
      pull_[2][i] += pull * z;
    }
  }

  /// Gives the particles what they have felt. Each has felt itself too, which is taken out.
  void settle(double own_mass) const {
    for (std::size_t i = 0; i < particles_.size(); ++i) {
      particles_[i].acceleration = {pull_[0][i], pull_[1][i], pull_[2][i]};
      particles_[i].potential = (own_mass / kSoftening) - depth_[i];
      particles_[i].work = sources_;
    }
  }

 private:
  using Column = std::array<double, kMost>;

  std::span<Particle> particles_;
  Box box_;
  std::array<Column, 3> at_{};
  std::array<Column, 3> pull_{};
  Column depth_{};
  std::int64_t sources_ = 0;
};

}  // namespace nbody
