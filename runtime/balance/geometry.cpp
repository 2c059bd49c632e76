// The balancers that cut space: along a Hilbert curve, and by recursive bisection.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <tuple>

#include "amulet/runtime/balance/layout.hpp"

namespace amulet::detail {
namespace {

using Objects = std::span<std::size_t>;

/// The bounds of some objects, in halves so that no difference overflows.
struct Extents {
  Extents(Objects objects, std::span<const Position> positions) {
    for (int axis = 0; axis < 3; ++axis) {
      const auto along = [&](std::size_t object) { return positions[object][axis] / 2; };
      const auto [least, most] = std::ranges::minmax(objects, {}, along);
      low[axis] = along(least);
      size[axis] = along(most) - low[axis];
    }
  }
  int longest() const { return static_cast<int>(std::ranges::max_element(size) - size.begin()); }

  std::array<double, 3> low{};
  std::array<double, 3> size{};
};

/// Where a cell lies along the Hilbert curve through a cube of 2^`bits` cells a side, in as many
/// dimensions as `cell` has. By Skilling's method (2004).
std::uint64_t hilbert_key(std::span<std::uint32_t> cell, int bits) {
  for (std::uint32_t bit = 1U << (bits - 1); bit > 1; bit >>= 1) {
    for (std::uint32_t& each : cell) {
      const std::uint32_t swapped = (each & bit) != 0 ? 0 : (cell[0] ^ each) & (bit - 1);
      cell[0] ^= (each & bit) != 0 ? bit - 1 : swapped;
      if (&each != cell.data()) each ^= swapped;
    }
  }
  std::uint64_t key = 0;
  for (int bit = bits - 1; bit >= 0; --bit) {
    for (const std::uint32_t each : cell) key = key << 1 | ((key ^ (each >> bit)) & 1);
  }
  return key;
}

/// Objects that lie in a plane get a plane's curve, which keeps neighbours closer.
void sort_along_curve(Objects objects, std::span<const Position> positions) {
  constexpr int kBits = 21;
  const Extents extents(objects, positions);
  const double side = extents.size[extents.longest()];
  std::vector<std::pair<std::uint64_t, std::size_t>> keyed;
  for (const std::size_t object : objects) {
    std::array<std::uint32_t, 3> cell{};
    std::size_t axes = 0;
    for (int axis = 0; axis < 3; ++axis) {
      if (extents.size[axis] == 0) continue;
      const double fraction = ((positions[object][axis] / 2) - extents.low[axis]) / side;
      cell[axes++] = static_cast<std::uint32_t>(fraction * ((1 << kBits) - 1));
    }
    keyed.emplace_back(hilbert_key({cell.data(), axes}, kBits), object);
  }
  std::ranges::sort(keyed);
  std::ranges::transform(keyed, objects.begin(), [](const auto& each) { return each.second; });
}

/// Deals out the objects that may move, in proportion to the room that the PEs have for them.
class Cutter {
 public:
  explicit Cutter(Layout& layout) : layout_(layout), room_before_{0} {
    for (std::size_t object = 0; object < layout.loads().objects.size(); ++object) {
      if (layout.loads().objects[object].pinned) continue;
      objects_.push_back(object);
      layout.lift(object);
    }
    for (int pe = 0; pe < layout.num_pes(); ++pe) {
      room_before_.push_back(room_before_.back() + std::max(layout.room_on(pe), 0.0));
    }
  }

  Objects objects() { return objects_; }

  /// `arrange(objects)` puts them in the order in which to cut them in two.
  void cut(Objects objects, int first_pe, int end_pe, const auto& arrange) {
    if (objects.empty() || end_pe - first_pe == 1) {
      for (const std::size_t object : objects) layout_.put(object, first_pe);
      return;
    }
    arrange(objects);
    const int middle = std::midpoint(first_pe, end_pe);
    const double room = room_before_[end_pe] - room_before_[first_pe];
    double load = 0;
    for (const std::size_t object : objects) load += layout_.load_of(object);
    double left = room > 0 ? load * ((room_before_[middle] - room_before_[first_pe]) / room) : 0;
    std::size_t count = 0;
    for (; count < objects.size() && layout_.load_of(objects[count]) / 2 < left; ++count) {
      left -= layout_.load_of(objects[count]);
    }
    cut(objects.first(count), first_pe, middle, arrange);
    cut(objects.subspan(count), middle, end_pe, arrange);
  }

 private:
  Layout& layout_;
  std::vector<std::size_t> objects_;
  std::vector<double> room_before_;  ///< On the PEs before each.
};

}  // namespace

void cut_curve(Layout& layout, std::span<const Position> positions) {
  if (layout.worth_moving().empty()) return;
  Cutter cutter(layout);
  sort_along_curve(cutter.objects(), positions);
  cutter.cut(cutter.objects(), 0, layout.num_pes(), [](Objects /*in_order*/) {});
  refine(layout, kCutTolerance);
}

void bisect_space(Layout& layout, std::span<const Position> positions) {
  if (layout.worth_moving().empty()) return;
  Cutter cutter(layout);
  cutter.cut(cutter.objects(), 0, layout.num_pes(), [&](Objects objects) {
    const int axis = Extents(objects, positions).longest();
    std::ranges::sort(objects, {}, [&](std::size_t object) {
      const Position& at = positions[object];
      return std::tuple(at[axis], at[(axis + 1) % 3], at[(axis + 2) % 3], object);
    });
  });
  refine(layout, kCutTolerance);
}

double scatter_of(const Layout& layout, std::span<const Position> positions) {
  std::vector<Position> middles(layout.num_pes());
  std::vector<double> counts(layout.num_pes());
  double sum = 0;
  for (std::size_t object = 0; object < positions.size(); ++object) {
    const int pe = layout.pe_of(object);
    ++counts[pe];
    for (int axis = 0; axis < 3; ++axis) {
      const double offset = positions[object][axis] - middles[pe][axis];
      middles[pe][axis] += offset / counts[pe];
      sum += offset * (positions[object][axis] - middles[pe][axis]);
    }
  }
  return sum;
}

}  // namespace amulet::detail
