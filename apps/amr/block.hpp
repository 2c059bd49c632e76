// Block, a leaf of the quadtree. It knows only its neighbours, whose levels are within one of its
// own.
#pragma once

#include <algorithm>
#include <amulet/amulet.hpp>
#include <set>
#include <vector>

#include "apps/amr/cells.hpp"
#include "apps/amr/quad.hpp"

namespace amr {

inline constexpr int kCoarsest = 2;

struct Changes {
  std::int64_t refined = 0;
  std::int64_t coarsened = 0;
};

struct Census {
  std::int64_t blocks = 0;
  double mass = 0;
};

class Block : public amulet::Element<Block, Quad> {
 public:
  Block() = default;
  /// `nearby` holds all its neighbours, and may hold other leaves.
  Block(const Cells& cells, const std::set<Quad>& nearby) : quad_(my_index()), cells_(cells) {
    meet(nearby);
    set_load(1e-3);  // All cost the same, and a newborn has not been measured.
  }

  /// Sets the cells to the solution at time 0.
  void paint() { cells_ = Cells::exact(quad_, 0); }

  /// Mass is conserved because the flow through a face is worked out once, on its upwind side.
  amulet::Task<> advance(int steps, double time_step) {
    for (int step = 0; step < steps; ++step) {
      for (int axis = 0; axis < 2; ++axis) {
        const Face low{axis, false};
        const Face high{axis, true};
        const auto tag = [=](int purpose) { return amulet::Tag{step, axis, purpose}; };
        const double courant = kWind[axis] * time_step * kCells / quad_.width();

        send_strip(low, tag(kHighGhosts), cells_.rows.front());
        send_strip(high, tag(kLowGhosts), cells_.rows.back());
        const Strip low_ghosts = co_await receive_strip(low, tag(kLowGhosts));
        const Strip high_ghosts = co_await receive_strip(high, tag(kHighGhosts));

        const Cells outflow = cells_.outflow(low_ghosts, high_ghosts, courant);
        send_strip(high, tag(kInflow), outflow.rows.back());
        cells_.sweep(co_await receive_strip(low, tag(kInflow)), outflow, courant);
      }
    }
  }

  /// Splits in four, merges with its siblings, or stays.
  amulet::Task<Changes> regrid(int finest) {
    const auto [level, nearby] = co_await agree_on_levels(finest);
    if (level == quad_.level) {
      meet(nearby);
      co_return {};
    }
    destroy();  // Once this method has ended.
    if (level > quad_.level) {
      co_await split(nearby);
      co_return {.refined = 1};
    }
    my_array()[quad_.parent().child(0)].send<&Block::estates_>(amulet::Tag{}, quad_.corner(),
                                                               cells_, nearby);
    if (quad_.corner() != 0) co_return {};
    co_await merge();
    co_return {.coarsened = 1};
  }

  Census census() const { return {1, cells_.mass(quad_)}; }
  double error(double time) const { return cells_.distance(Cells::exact(quad_, time), quad_); }

  void pup(auto& p) { p | quad_ | cells_ | neighbours_; }

 private:
  static constexpr int kLowGhosts = 0;
  static constexpr int kHighGhosts = 1;
  static constexpr int kInflow = 2;

  static constexpr double kRough = 0.04;
  static constexpr double kSmooth = kRough / 4;  ///< Still not rough with cells twice as wide.

  /// The level that a block means to have next, or to give its successors.
  struct Wish {
    Quad quad;
    int level;
    bool rough;

    void add_successors(std::set<Quad>& leaves) const {
      if (level <= quad.level) {
        leaves.insert(level < quad.level ? quad.parent() : quad);
      } else {
        for (int corner = 0; corner < 4; ++corner) leaves.insert(quad.child(corner));
      }
    }
  };

  std::vector<amulet::Proxy<Block>>& beyond(Face face) {
    return neighbours_[face.axis][face.high ? 1 : 0];
  }

  void meet(const std::set<Quad>& nearby) {
    for (const Face face : kFaces) {
      beyond(face).clear();
      for (const Quad& other : nearby) {
        if (quad_.touches(face, other)) beyond(face).push_back(my_array()[other]);
      }
    }
  }

  void send_strip(Face face, const amulet::Tag& tag, const Strip& strip) {
    for (const auto& neighbour : beyond(face)) neighbour.send<&Block::strips_>(tag, quad_, strip);
  }

  amulet::Task<Strip> receive_strip(Face face, amulet::Tag tag) {
    Strip whole{};
    for (std::size_t left = beyond(face).size(); left > 0; --left) {
      const auto [from, strip] = co_await strips_.receive(tag);
      resample(from, strip, quad_, face.axis, whole);
    }
    co_return whole;
  }

  /// The lowest level that this block may have, given the wish of a neighbour.
  int level_next_to(const Wish& other) const {
    int least = other.level - 1;
    for (const Face face : kFaces) {
      if (!quad_.touches(face, other.quad)) continue;
      // What is rough upwind will be here soon.
      if (other.rough && !face.high) least = std::max(least, other.level);
      // Four siblings merge only if all are leaves and all wish to.
      if (quad_.faces_sibling(face) && other.level >= quad_.level) {
        least = std::max(least, quad_.level);
      }
    }
    return std::min(least, quad_.level + 1);
  }

  /// Raises wishes until no block's is at odds with a neighbour's. Gives this block's next level,
  /// and the leaves that will be in and around it.
  amulet::Task<std::pair<int, std::set<Quad>>> agree_on_levels(int finest) {
    const double roughness = cells_.roughness();
    Wish mine{quad_, quad_.level, roughness > kRough};
    if (mine.rough && quad_.level < finest) ++mine.level;
    if (roughness < kSmooth && quad_.level > kCoarsest) --mine.level;

    std::vector<Wish> theirs;
    for (bool unsettled = true; unsettled;) {
      std::size_t expected = 0;
      for (const Face face : kFaces) {
        for (const auto& other : beyond(face)) other.send<&Block::wishes_>(amulet::Tag{}, mine);
        expected += beyond(face).size();
      }
      const int announced = mine.level;
      for (theirs.clear(); theirs.size() < expected;) {
        theirs.push_back(co_await wishes_.receive());
        mine.level = std::max(mine.level, level_next_to(theirs.back()));
      }
      unsettled = co_await allreduce(amulet::op::logical_or, mine.level != announced);
    }

    std::set<Quad> nearby;
    mine.add_successors(nearby);
    for (const Wish& wish : theirs) wish.add_successors(nearby);
    co_return {mine.level, std::move(nearby)};
  }

  /// Successors start on this PE, where their data is, until a balancer moves them.
  amulet::Future<void> beget(const Quad& quad, const Cells& cells, const std::set<Quad>& nearby) {
    return my_array().insert(amulet::with(amulet::OnPe{amulet::my_pe()}), quad, cells, nearby);
  }

  amulet::Task<> split(std::set<Quad> nearby) {
    std::array<amulet::Future<void>, 4> births;
    for (int corner = 0; corner < 4; ++corner) {
      births[corner] = beget(quad_.child(corner), cells_.refined(corner), nearby);
    }
    co_await amulet::when_all(births);
  }

  amulet::Task<> merge() {
    Cells coarse;
    std::set<Quad> all_nearby;
    for (int left = 4; left > 0; --left) {
      auto [corner, cells, nearby] = co_await estates_.receive();
      coarse.absorb(corner, cells);
      all_nearby.merge(nearby);
    }
    co_await beget(quad_.parent(), coarse, all_nearby);
  }

  Quad quad_;
  Cells cells_{};
  std::array<std::array<std::vector<amulet::Proxy<Block>>, 2>, 2> neighbours_;

  amulet::Inbox<Quad, Strip> strips_;
  amulet::Inbox<Wish> wishes_;
  amulet::Inbox<int, Cells, std::set<Quad>> estates_;  ///< What merging siblings leave.
};

}  // namespace amr
