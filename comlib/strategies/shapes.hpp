// The ways to divide a multicast's destinations among the PEs that pass it on.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "amulet/comlib/parcel.hpp"

namespace amulet::detail {

/// Calls `visit` with up to `parts` even slices, the larger first. Each goes to its first PE.
void in_even_slices(const comlib::Parcel& parcel, int parts, const auto& visit) {
  int from = 0;
  for (int left = std::min(parts, parcel.count()); left > 0; --left) {
    const int count = (parcel.count() - from + left - 1) / left;
    visit(parcel.slice(from, count));
    from += count;
  }
}

/// Numbering this PE 0 and the destinations from 1, one slice for each bit, the highest first.
void in_subcubes(const comlib::Parcel& parcel, const auto& visit) {
  for (int left = parcel.count(); left > 0;) {
    const int corner = static_cast<int>(std::bit_floor(static_cast<unsigned>(left)));
    visit(parcel.slice(corner - 1, left - corner + 1));
    left = corner - 1;
  }
}

}  // namespace amulet::detail
