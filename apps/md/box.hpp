// The periodic box, its grid of cells, and the atoms that it starts with.
#pragma once

#include <algorithm>
#include <amulet/amulet.hpp>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "apps/md/lennard_jones.hpp"

namespace md {

/// A cell of the grid, or the offset from one to another.
using Place = amulet::Index<3>;

/// (4 / 0.8442)^(1/3): the edge of a face-centred lattice cell at density 0.8442.
inline constexpr double kLatticeEdge = 0x1.adfa04187959cp+0;

/// From a cell to itself and to its 26 neighbours. Those after `Place{}` mirror those before it.
inline constexpr std::array<Place, 27> kOffsets = [] {
  std::array<Place, 27> offsets;
  for (int i = 0; i < 27; ++i) offsets[i] = {i / 9 - 1, i / 3 % 3 - 1, i % 3 - 1};
  return offsets;
}();

struct Atom {
  std::int64_t id = 0;
  Vec position;
  Vec velocity;
};

/// What LAMMPS gives an atom here for `velocity all create T 87287 loop geom`, before scaling: a
/// Park-Miller sequence, seeded by Jenkins' one-at-a-time hash of the seed and the position.
inline Vec first_velocity(const Vec& position) {
  std::uint32_t hash = 0;
  const auto mix_in = [&]<class T>(const T& value) {
    for (const std::int8_t byte : std::bit_cast<std::array<std::int8_t, sizeof(T)>>(value)) {
      hash += byte;
      hash += hash << 10;
      hash ^= hash >> 6;
    }
  };
  mix_in(std::int32_t{87287});
  mix_in(position);
  hash += hash << 3;
  hash ^= hash >> 11;
  hash += hash << 15;

  constexpr std::uint64_t kModulus = (std::uint64_t{1} << 31) - 1;
  std::uint64_t state = std::max(hash % (1U << 27), 1U);
  const auto draw = [&] {
    state = state * 16807 % kModulus;
    return static_cast<double>(state) / kModulus - 0.5;
  };
  for (int discarded = 0; discarded < 5; ++discarded) draw();
  return {draw(), draw(), draw()};
}

struct Box {
  int lattice_cells = 10;  ///< Along a side.
  bool droplet = false;

  friend bool operator==(const Box&, const Box&) = default;

  double length() const { return lattice_cells * kLatticeEdge; }
  /// Along a side. Any wider than `kListRange` would leave every atom's neighbours in the adjacent
  /// cells, but these hold over a hundred atoms, so that a message is worth its cost.
  int cells() const { return std::max(lattice_cells / 3, 1); }

  /// From `cell` to the one that holds `position`, if that is the same or adjacent.
  std::optional<Place> offset_to(const Vec& position, const Place& cell) const {
    const Vec scaled = cells() / length() * position;
    Place offset;
    for (int d = 0; const double coordinate : {scaled.x, scaled.y, scaled.z}) {
      const double away = std::floor(coordinate) - cell[d];
      if (std::isnan(away) || std::abs(away) > 1) return std::nullopt;
      offset[d++] = static_cast<int>(away);
    }
    return offset;
  }
  Place neighbour(Place cell, const Place& offset) const {
    for (int d = 0; d < 3; ++d) cell[d] = (cell[d] + offset[d] + cells()) % cells();
    return cell;
  }
  /// What to add to the positions in a neighbour to see them across the box's walls, from `cell`.
  Vec shift(const Place& cell, const Place& offset) const {
    const auto along = [&](int d) {
      const int to = cell[d] + offset[d];
      return to < 0 ? -length() : to == cells() ? length() : 0;
    };
    return {along(0), along(1), along(2)};
  }

  /// The droplet is a ball in one corner, so most cells start empty.
  bool is_filled_at(const Vec& position) const {
    const double radius = 0.3 * length();
    return !droplet || (position - Vec{radius, radius, radius}).squared() < radius * radius;
  }

  /// In order of id.
  std::vector<Atom> first_atoms(const Place& cell) const {
    // The lattice's sites are the points of a grid of half its edge whose coordinates sum to even.
    const int points = 2 * lattice_cells;
    const auto first = [&](int d) { return cell[d] * points / cells(); };
    const auto last = [&](int d) { return std::min((cell[d] + 1) * points / cells(), points - 1); };
    std::vector<Atom> atoms;
    for (int i = first(0); i <= last(0); ++i) {
      for (int j = first(1); j <= last(1); ++j) {
        for (int k = first(2); k <= last(2); ++k) {
          const Vec position = kLatticeEdge * Vec{0.5 * i, 0.5 * j, 0.5 * k};
          const bool is_site_here = (i + j + k) % 2 == 0 && offset_to(position, cell) == Place{};
          if (!is_site_here || !is_filled_at(position)) continue;
          const std::int64_t id = (std::int64_t{i} * points + j) * points + k;
          atoms.push_back({id, position, first_velocity(position)});
        }
      }
    }
    return atoms;
  }
};

}  // namespace md
