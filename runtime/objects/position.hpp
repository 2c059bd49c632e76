// Where an element is in the program's own space, for balancers.
#pragma once

#include <cstddef>

namespace amulet::detail {

/// Users know it as amulet::Position, from <amulet/moving.hpp>.
struct Position {
  double& operator[](std::size_t axis) { return axis == 0 ? x : axis == 1 ? y : z; }
  double operator[](std::size_t axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  friend bool operator==(const Position&, const Position&) = default;

  double x = 0;
  double y = 0;
  double z = 0;
};

}  // namespace amulet::detail
