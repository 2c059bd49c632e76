// The workload that is shaped like an application: tiles of a 3-D grid trade faces of real size,
// on an array that may be sparse, migrated, prioritized, or all of those.
#include <array>
#include <concepts>

#include "apps/bench/workload.hpp"

namespace bench {
namespace {

/// An index of the user's own, as an octree code has.
struct Block {
  int x = 0;
  int y = 0;
  int z = 0;
  friend bool operator==(const Block&, const Block&) = default;
};

/// A map of the user's own, which gives each PE a slab of the grid.
struct Slabs {
  int side = 0;
  int operator()(const Block& block, int pes) const { return block.x * pes / side; }
};

template <class Index>
class Tile : public amulet::Element<Tile<Index>, Index> {
 public:
  amulet::Inbox<std::vector<double>> halo;

  Tile() = default;
  Tile(int side, int doubles) : side_(side), face_(doubles, 1.0) {}

  void move() { this->migrate((amulet::my_pe() + 1) % amulet::num_pes()); }

  /// Returns the number of faces that this tile has ever received.
  amulet::Task<double> advance(int steps, bool prioritized, bool reduce) {
    const auto [x, y, z] = this->my_index();
    const int n = side_;
    const std::array around{Index{(x + 1) % n, y, z}, Index{(x + n - 1) % n, y, z},
                            Index{x, (y + 1) % n, z}, Index{x, (y + n - 1) % n, z},
                            Index{x, y, (z + 1) % n}, Index{x, y, (z + n - 1) % n}};
    for (const int end = step_ + steps; step_ < end; ++step_) {
      for (const Index& to : around) {
        auto proxy = this->my_array()[to];
        if (prioritized) proxy = proxy.with(amulet::Priority{step_ + 1});
        proxy.template send<&Tile::halo>(amulet::Tag{step_}, face_);
      }
      for (int i = 0; i < 6; ++i) total_ += (co_await halo.receive(amulet::Tag{step_})).back();
      if (reduce) co_await this->allreduce(amulet::op::max, total_);
    }
    co_return total_;
  }

  void pup(auto& p) { p | side_ | step_ | face_ | total_; }

 private:
  int side_ = 0;
  int step_ = 0;
  std::vector<double> face_;
  double total_ = 0;
};

template <class Index>
amulet::Task<> trade_faces(HaloKind kind, int side, int doubles, int steps) {
  constexpr int kWarmUpSteps = 3;
  using Element = Tile<Index>;
  const int count = side * side * side;
  amulet::Array<Element> tiles;
  if constexpr (std::same_as<Index, Block>) {
    tiles = amulet::Array<Element>::create_empty(amulet::with(amulet::Map{Slabs{side}}));
    std::vector<Block> blocks(count);
    for (int i = 0; i < count; ++i) blocks[i] = {i / side / side, i / side % side, i % side};
    co_await tiles.insert_all(blocks, side, doubles);
  } else {
    tiles = amulet::Array<Element>::create({side, side, side}, side, doubles);
  }
  const bool all = kind == HaloKind::all;
  const bool prioritized = all || kind == HaloKind::priority;
  const bool reduce = all || kind == HaloKind::reduce;
  if (all || kind == HaloKind::moved) co_await tiles.template call<&Element::move>();
  co_await amulet::quiescence();
  co_await tiles.template call<&Element::advance>(kWarmUpSteps, prioritized, reduce);
  const Stopwatch stopwatch;
  const double faces = co_await tiles.template reduce<&Element::advance>(amulet::op::sum, steps,
                                                                         prioritized, reduce);
  const double each = stopwatch.nanoseconds_each(std::int64_t{6} * steps * count);
  require_equal("the number of faces", faces, 6.0 * (steps + kWarmUpSteps) * count);
  report("halo", each * amulet::num_pes(), "ns/face");
}

}  // namespace

amulet::Task<> halo(Numbers numbers) {
  constexpr std::int64_t kLargest = 1000;
  if (numbers[1] > kLargest) throw amulet::Error("halo takes an N of at most 1000");
  const auto kind = static_cast<HaloKind>(numbers[0]);
  const bool sparse = kind == HaloKind::sparse || kind == HaloKind::all;
  const auto run = sparse ? trade_faces<Block> : trade_faces<amulet::Index<3>>;
  co_await run(kind, static_cast<int>(numbers[1]), static_cast<int>(numbers[2]),
               static_cast<int>(numbers[3]));
}

}  // namespace bench
