// A placement of objects that a balancer is working on, and the ways to improve one.
#pragma once

#include <cstddef>
#include <vector>

#include "amulet/runtime/balance/balancers.hpp"

namespace amulet::detail {

class Layout {
 public:
  /// Starts with every object where it is.
  explicit Layout(const Loads& loads);

  const Loads& loads() const { return *loads_; }
  int num_pes() const { return static_cast<int>(work_.size()); }
  int pe_of(std::size_t object) const { return pe_of_[object]; }
  double load_of(std::size_t object) const { return loads_->objects[object].load; }
  double speed_of(int pe) const { return loads_->pes[pe].speed; }

  /// Every PE's time in perfect balance.
  double ideal() const { return ideal_; }
  double time_of(int pe) const { return work_[pe] / speed_of(pe); }
  /// The load that `pe` can take before its time is `tolerance` times the ideal. May be negative.
  double room_on(int pe, double tolerance = 1) const {
    return tolerance * ideal_ * speed_of(pe) - work_[pe];
  }
  double imbalance() const;

  /// Takes an object off its PE, until it is `put`.
  void lift(std::size_t object) { work_[pe_of_[object]] -= load_of(object); }
  void put(std::size_t object, int pe) {
    pe_of_[object] = pe;
    work_[pe] += load_of(object);
  }
  void move(std::size_t object, int pe) {
    lift(object);
    put(object, pe);
  }

  /// The objects that are not pinned and have a load.
  std::vector<std::size_t> worth_moving() const;
  std::vector<Move> moves() const;

 private:
  const Loads* loads_;
  std::vector<int> pe_of_;
  std::vector<double> work_;
  double ideal_ = 0;
};

/// Puts each of `objects`, heaviest first, on the PE with the most room. With a `tolerance`, one
/// that fits where it is stays there.
void deal(Layout& layout, std::vector<std::size_t> objects, double tolerance = 0);

/// How far over the ideal `balancer::refine` leaves a PE alone.
inline constexpr double kRefineTolerance = 1.02;

/// Brings each PE within `tolerance` times the ideal, or as near as it can, in few moves.
void refine(Layout& layout, double tolerance);

/// A plan is worth its moves only if it shortens the slowest PE's time by this factor.
inline constexpr double kLeastSpeedup = 1.001;

/// How far over the ideal the balancers that keep neighbours together leave a PE alone.
inline constexpr double kCutTolerance = 1.04;

/// These two give each PE a compact part of space.
void cut_curve(Layout& layout, std::span<const Position> positions);
void bisect_space(Layout& layout, std::span<const Position> positions);
/// The sum of the objects' squared distances from the middle of their PEs' objects.
double scatter_of(const Layout& layout, std::span<const Position> positions);

/// Cuts the graph of links into a part for each PE.
void partition(Layout& layout);

}  // namespace amulet::detail
