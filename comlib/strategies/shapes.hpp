// The ways to divide a multicast's destinations among the PEs that pass it on.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "amulet/comlib/parcel.hpp"

namespace amulet::detail {

/// Leaves a cut where it is.
inline constexpr auto kAnyCut = [](int position, int /*end*/) { return position; };

/// Calls `visit` with up to `parts` even slices, the larger first. Each goes to its first PE.
/// `move_cut` may move the position at which one starts, to anywhere before `end`.
template <class MoveCut = decltype(kAnyCut)>
void in_even_slices(const comlib::Parcel& parcel, int parts, const auto& visit,
                    const MoveCut& move_cut = {}) {
  int from = 0;
  for (int left = std::min(parts, parcel.count()); left > 0; --left) {
    const int even = from + ((parcel.count() - from + left - 1) / left);
    const int end = even == parcel.count() ? even : std::max(move_cut(even, parcel.count()), from);
    if (end != from) visit(parcel.slice(from, end - from));
    from = end;
  }
}

/// Numbering this PE 0 and the destinations from 1, one slice for each bit, the highest first.
template <class MoveCut = decltype(kAnyCut)>
void in_subcubes(const comlib::Parcel& parcel, const auto& visit, const MoveCut& move_cut = {}) {
  for (int left = parcel.count(); left > 0;) {
    const int corner = static_cast<int>(std::bit_floor(static_cast<unsigned>(left))) - 1;
    const int from = corner == 0 ? 0 : move_cut(corner, left);
    visit(parcel.slice(from, left - from));
    left = from;
  }
}

}  // namespace amulet::detail
