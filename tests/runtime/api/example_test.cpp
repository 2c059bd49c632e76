// A stencil program as a user would write it gives the same answer as a plain loop.
#include <cmath>

#include "tests/runtime/api/checks.hpp"

namespace {

enum class Side : std::uint8_t { north, south, west, east };
constexpr std::array sides{Side::north, Side::south, Side::west, Side::east};

Side opposite(Side side) { return static_cast<Side>(static_cast<int>(side) ^ 1); }

amulet::Index<2> across(amulet::Index<2> index, Side side, amulet::Index<2> shape) {
  const int axis = static_cast<int>(side) / 2;
  index[axis] =
      (index[axis] + shape[axis] + (static_cast<int>(side) % 2 == 0 ? -1 : 1)) % shape[axis];
  return index;
}

/// A square of cells in a ring of ghosts.
class Grid {
 public:
  Grid() = default;
  Grid(int n, amulet::Index<2> tile) : n_(n), cells_(n + 2, std::vector<double>(n + 2)) {
    for (int i = 0; i < n * n; ++i) {
      cells_[1 + i / n][1 + i % n] = (tile[0] * n + i / n) * (tile[1] * n + i % n + 3) % 7;
    }
  }
  void pup(auto& p) { p | n_ | cells_; }

  std::vector<double> edge(Side side) {
    std::vector<double> values(n_);
    for (int i = 0; i < n_; ++i) values[i] = beside(side, 1, i);
    return values;
  }
  void set_ghost(Side side, const std::vector<double>& values) {
    for (int i = 0; i < n_; ++i) beside(side, 0, i) = values[i];
  }
  double relax() {
    const auto old = cells_;
    double change = 0;
    for (int y = 1; y <= n_; ++y) {
      for (int x = 1; x <= n_; ++x) {
        cells_[y][x] =
            (old[y][x] + old[y - 1][x] + old[y + 1][x] + old[y][x - 1] + old[y][x + 1]) / 5;
        change = std::max(change, std::abs(cells_[y][x] - old[y][x]));
      }
    }
    return change;
  }

 private:
  double& beside(Side side, int depth, int i) {
    const int line = side == Side::north || side == Side::west ? depth : n_ + 1 - depth;
    return side <= Side::south ? cells_[line][i + 1] : cells_[i + 1][line];
  }

  int n_ = 0;
  std::vector<std::vector<double>> cells_;
};

class Tile : public amulet::Element<Tile, amulet::Index<2>> {
 public:
  Tile() = default;
  explicit Tile(int n) : grid_(n, my_index()) {}
  void pup(auto& p) { p | grid_ | step_; }

  amulet::Inbox<Side, std::vector<double>> halo;

  amulet::Task<double> advance(int steps) {
    double change = 0;
    for (const int end = step_ + steps; step_ < end; ++step_) {
      for (Side s : sides) {
        neighbour(s).send<&Tile::halo>(amulet::Tag{step_}, opposite(s), grid_.edge(s));
      }
      for (std::size_t i = 0; i < sides.size(); ++i) {
        auto [side, edge] = co_await halo.receive(amulet::Tag{step_});
        grid_.set_ghost(side, edge);
      }
      change = grid_.relax();
    }
    co_return change;
  }

 private:
  amulet::Proxy<Tile> neighbour(Side s) const {
    return my_array()[across(my_index(), s, my_array().shape())];
  }
  Grid grid_;
  int step_ = 0;
};

struct Progress {
  amulet::Array<Tile> tiles;
  double change = 1;
};

double change_by_plain_loop() {
  Grid whole(8, {0, 0});
  double change = 1;
  for (int step = 0; step % 5 != 0 || change > 1e-3; ++step) {
    for (const Side side : sides) whole.set_ghost(opposite(side), whole.edge(side));
    change = whole.relax();
  }
  return change;
}

TEST_CASE("tiles that swap halos through inboxes converge as one grid does") {
  test::everywhere([]() -> amulet::Task<> {
    Progress run;
    run.tiles = amulet::Array<Tile>::create({4, 4}, 2);
    while (run.change > 1e-3) {
      run.change = co_await run.tiles.reduce<&Tile::advance>(amulet::op::max, 5);
      run = amulet::unpack<Progress>(amulet::pack(run));
    }
    CHECK(run.change == change_by_plain_loop());
  });
}

}  // namespace
