// Cells own the atoms and move them. A pair of adjacent cells computes the forces between the two.
//
// The pairs do nearly all the work and are free to live anywhere, which is what lets a balancer
// spread the work of a few crowded cells over many PEs.
#pragma once

#include <algorithm>
#include <amulet/moving.hpp>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "apps/md/box.hpp"
#include "apps/md/lennard_jones.hpp"

namespace md {

inline constexpr double kTimeStep = 0.005;
/// This often, atoms change cells and the neighbours are listed again.
inline constexpr int kStepsBetweenLists = 20;

/// A cell, and the offset to itself or to one of the later half of its neighbours.
struct PairIndex {
  Place cell;
  Place offset;

  friend bool operator==(const PairIndex&, const PairIndex&) = default;
};

class Pair : public amulet::Element<Pair, PairIndex> {
 public:
  Pair() = default;
  explicit Pair(const Box& box) {
    const auto [cell, offset] = my_index();
    cells_ = {cell, box.neighbour(cell, offset)};
    shift_ = box.shift(cell, offset);
    place();
  }
  /// An older checkpoint has no positions.
  void after_restore() const { place(); }
  void pup(auto& p) { p | cells_ | shift_ | neighbours_; }

  /// Each of the two cells calls this once a step, and gets the forces on its own atoms. If the
  /// last listing found no neighbours, neither waits for the other, so an empty cell need not call.
  amulet::Task<Forces> interact(Place caller, const std::vector<Vec>& positions, bool relist) {
    if (!relist && neighbours_.empty()) co_return Forces{std::vector<Vec>(positions.size())};
    if (cells_[0] == cells_[1]) {
      auto [first, second] = compute(positions, positions, relist);
      for (std::size_t i = 0; i < positions.size(); ++i) first.on_atoms[i] += second.on_atoms[i];
      co_return std::move(first);
    }
    if (earlier_ == nullptr) {
      Waiting waiting{positions, {}};
      earlier_ = &waiting;
      co_return co_await waiting.forces.future();
    }
    Waiting& other = *std::exchange(earlier_, nullptr);
    const int side = caller == cells_[0] ? 0 : 1;
    auto forces = side == 0 ? compute(positions, other.positions, relist)
                            : compute(other.positions, positions, relist);
    other.forces.set_value(std::move(forces[1 - side]));
    co_return std::move(forces[side]);
  }

 private:
  struct Waiting {
    const std::vector<Vec>& positions;
    amulet::Promise<Forces> forces;
  };

  /// Between its two cells, whose indices are their positions.
  void place() const {
    const auto along = [index = my_index()](int d) {
      return index.cell[d] + (index.offset[d] / 2.0);
    };
    amulet::set_position({along(0), along(1), along(2)});
  }

  std::array<Forces, 2> compute(std::span<const Vec> first, std::span<const Vec> second,
                                bool relist) {
    const Sides sides{first, second, shift_};
    if (relist) neighbours_ = list_neighbours(sides, my_index().offset == Place{});
    return forces_between(sides, neighbours_);
  }

  std::array<Place, 2> cells_;
  Vec shift_;
  Neighbours neighbours_;
  Waiting* earlier_ = nullptr;  ///< In a live frame, so never while the pair is packed.
};

/// What adds up over the cells.
struct Totals {
  std::int64_t atoms = 0;
  Vec velocity;
  double squared_speed = 0;
  double energy = 0;
  double virial = 0;
};

class Cell : public amulet::Element<Cell, Place> {
 public:
  Cell() = default;
  Cell(const Box& box, const amulet::Array<Pair>& pairs)
      : box_(box), atoms_(box.first_atoms(my_index())) {
    std::vector<PairIndex> mine;
    for (const Place& offset : kOffsets) {
      if (offset >= Place{}) mine.push_back({my_index(), offset});
    }
    pairs.insert_all(mine, box);
    for (const Place& offset : kOffsets) {
      const Place back{-offset[0], -offset[1], -offset[2]};
      if (offset < Place{}) mine.push_back({box.neighbour(my_index(), offset), back});
    }
    pairs_ = pairs.section(mine);
  }
  void pup(auto& p) { p | box_ | pairs_ | atoms_ | forces_; }

  amulet::Inbox<std::vector<Atom>> arrivals;

  void adjust_velocities(Vec change, double factor) {
    for (Atom& atom : atoms_) atom.velocity = factor * (atom.velocity + change);
  }

  /// One multicast to the 27 pairs that this cell is in, and one sum of their answers.
  amulet::Task<> find_forces(bool relist) {
    std::vector<Vec> positions(atoms_.size());
    std::ranges::transform(atoms_, positions.begin(), &Atom::position);
    forces_ = co_await pairs_.reduce<&Pair::interact>(amulet::op::sum, my_index(),
                                                      std::move(positions), relist);
  }

  /// Velocity Verlet, from the end of step `done` to the end of step `last`.
  amulet::Task<> advance(std::int64_t done, std::int64_t last) {
    for (std::int64_t step = done + 1; step <= last; ++step) {
      co_await amulet::move_point<&Cell::advance>(step - 1, last);
      half_kick();
      for (Atom& atom : atoms_) atom.position += kTimeStep * atom.velocity;
      const bool relist = step % kStepsBetweenLists == 0;
      if (relist) co_await trade_atoms(step);
      if (relist || !atoms_.empty()) co_await find_forces(relist);
      half_kick();
    }
  }

  Totals totals() const {
    Totals totals{.atoms = std::ssize(atoms_), .energy = forces_.energy, .virial = forces_.virial};
    for (const Atom& atom : atoms_) {
      totals.velocity += atom.velocity;
      totals.squared_speed += atom.velocity.squared();
    }
    return totals;
  }

 private:
  void half_kick() {
    for (std::size_t i = 0; i < atoms_.size(); ++i) {
      atoms_[i].velocity += kTimeStep / 2 * forces_.on_atoms[i];
    }
  }

  /// Every atom goes to the cell that it is now in, which for most is this one.
  amulet::Task<> trade_atoms(std::int64_t step) {
    const Place here = my_index();
    std::map<Place, std::vector<Atom>> by_offset;
    for (Atom atom : std::exchange(atoms_, {})) {
      const std::optional<Place> offset = box_.offset_to(atom.position, here);
      if (!offset) {
        fmt::print(stderr, "md: an atom has jumped a cell by step {}; lower --temperature\n", step);
        amulet::quit(1);
        co_return;
      }
      atom.position = atom.position - box_.shift(here, *offset);
      by_offset[*offset].push_back(atom);
    }
    const amulet::Tag tag{step};
    for (const Place& offset : kOffsets) {
      my_array()[box_.neighbour(here, offset)].send<&Cell::arrivals>(tag, by_offset[offset]);
    }
    for (std::size_t left = kOffsets.size(); left > 0; --left) {
      const std::vector<Atom> some = co_await arrivals.receive(tag);
      atoms_.insert(atoms_.end(), some.begin(), some.end());
    }
    std::ranges::sort(atoms_, {}, &Atom::id);
  }

  Box box_;
  amulet::Section<Pair> pairs_;
  std::vector<Atom> atoms_;
  Forces forces_;
};

/// Where objects start: an equal run of cells on each PE, and each pair with its first cell.
struct Slabs {
  std::int64_t cells = 0;  ///< Along a side.

  int operator()(const Place& cell, int num_pes) const {
    const std::int64_t position = (cell[0] * cells + cell[1]) * cells + cell[2];
    return static_cast<int>(position * num_pes / (cells * cells * cells));
  }
  int operator()(const PairIndex& pair, int num_pes) const { return (*this)(pair.cell, num_pes); }
};

}  // namespace md
