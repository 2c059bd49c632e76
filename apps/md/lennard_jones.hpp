// The Lennard-Jones potential in reduced units, between two lists of atoms.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace md {

inline constexpr double kCutoff = 2.5;
/// Atoms this close when the neighbours are listed may interact until they are next listed.
inline constexpr double kListRange = 2.8;

struct Vec {
  double x = 0;
  double y = 0;
  double z = 0;

  friend Vec operator+(const Vec& a, const Vec& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
  friend Vec operator-(const Vec& a, const Vec& b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
  friend Vec operator*(double s, const Vec& a) { return {s * a.x, s * a.y, s * a.z}; }
  Vec& operator+=(const Vec& other) { return *this = *this + other; }
  double squared() const { return x * x + y * y + z * z; }
};

struct Forces {
  std::vector<Vec> on_atoms;
  double energy = 0;
  double virial = 0;
};

/// Rounds to multiples of 2^-36, which add up without error, and so alike in any order.
inline void make_addable(Forces& forces) {
  constexpr double kShift = 0x1.8p16;
  const auto round = [](double value) { return (value + kShift) - kShift; };
  for (Vec& force : forces.on_atoms) force = {round(force.x), round(force.y), round(force.z)};
  forces.energy = round(forces.energy);
  forces.virial = round(forces.virial);
}

/// Two lists of positions, of which the second is seen `shift` away from where it says it is.
struct Sides {
  std::span<const Vec> first;
  std::span<const Vec> second;
  Vec shift;
};

/// Positions in the first list and in the second.
using Neighbours = std::vector<std::array<std::uint32_t, 2>>;

/// With `same_atoms`, the two sides are one list, and each pair of its atoms counts once.
inline Neighbours list_neighbours(const Sides& sides, bool same_atoms) {
  Neighbours neighbours;
  for (std::uint32_t i = 0; i < sides.first.size(); ++i) {
    const Vec from = sides.first[i] - sides.shift;
    for (std::uint32_t j = same_atoms ? i + 1 : 0; j < sides.second.size(); ++j) {
      if ((from - sides.second[j]).squared() <= kListRange * kListRange) {
        neighbours.push_back({i, j});
      }
    }
  }
  return neighbours;
}

/// The forces on each side. The first also gets the energy and the virial.
inline std::array<Forces, 2> forces_between(const Sides& sides, const Neighbours& neighbours) {
  Forces first{std::vector<Vec>(sides.first.size())};
  Forces second{std::vector<Vec>(sides.second.size())};
  for (const auto& [i, j] : neighbours) {
    const Vec apart = sides.first[i] - sides.shift - sides.second[j];
    const double squared = apart.squared();
    if (squared >= kCutoff * kCutoff) continue;
    const double inverse_2 = 1 / squared;
    const double inverse_6 = inverse_2 * inverse_2 * inverse_2;
    const double virial = inverse_6 * (48 * inverse_6 - 24);
    const Vec force = virial * inverse_2 * apart;
    first.on_atoms[i] += force;
    second.on_atoms[j] += -1 * force;
    first.energy += 4 * inverse_6 * (inverse_6 - 1);
    first.virial += virial;
  }
  make_addable(first);
  make_addable(second);
  return {std::move(first), std::move(second)};
}

}  // namespace md
