// Idle instances are dropped, and their routes go on working if they are used again.
#include <random>

#include "amulet/comlib/internal/exchange.hpp"
#include "tests/comlib/support.hpp"

namespace retirement_test {

using amulet::Array;
using amulet::Task;
namespace comlib = amulet::comlib;
namespace op = amulet::op;

struct Keeper : amulet::Branch<Keeper> {
  std::size_t instances() const {
    return amulet::detail::Exchange::of(amulet::detail::this_pe()).instances.size();
  }
  std::size_t slots() const { return amulet::detail::this_pe().outbox.routes->lanes.size(); }
};

struct Cell : amulet::Element<Cell> {
  void pup(auto& p) { p | total; }
  void add(int value) { total += value; }
  void pass(const Array<Cell>& routed) const {
    routed[(my_index() + 1) % routed.shape()].send<&Cell::add>(1);
    routed.end_round();
  }
  Task<> pass_and_wait(Array<Cell> routed) const {
    pass(routed);
    co_await routed.round_done();
  }
  int sum() const { return total; }

  int total = 0;
};

TEST_CASE("a new callback, array or name each step leaves no more instances or routes behind") {
  for (const test::Setup& setup : test::setups(6)) {
    test::succeed(setup, []() -> Task<> {
      const auto keepers = amulet::Group<Keeper>::create();
      auto cells = Array<Cell>::create(4);
      std::size_t slots = 0;
      for (int step = 0; step < 300; ++step) {
        if (step == 100) slots = co_await keepers.reduce<&Keeper::slots>(op::max);
        amulet::Promise<> done;
        cells.broadcast<&Cell::pass>(
            cells.via("x", comlib::EachToMany{.on_finish = done.callback()}));
        co_await done.future();
        co_await cells.via(std::to_string(step), comlib::Auto{}).call<&Cell::add>(1);
        if (step % 3 != 0) continue;
        co_await cells.destroy();
        cells = Array<Cell>::create(4);
      }
      CHECK(co_await keepers.reduce<&Keeper::instances>(op::max) < 60);
      CHECK(co_await keepers.reduce<&Keeper::slots>(op::max) < slots + 60);
    });
  }
}

/// Old routes come back at random, while reviews are under way.
Task<> routes_come_back(std::uint64_t seed) {
  constexpr int kCells = 5;
  const auto cells = Array<Cell>::create(kCells);
  std::mt19937_64 random(seed);
  std::vector<Array<Cell>> routes;
  int expected = 0;
  for (int step = 0; step < 60; ++step) {
    // The kind comes from +via, so the value only makes the route a new one.
    routes.push_back(
        cells.via("x", comlib::EachToMany{.period = std::chrono::microseconds(20 + step)}));
    routes.push_back(cells.via("x", comlib::Tree{step + 1}));
    const std::size_t age = std::min<std::size_t>(random() % 8, step);
    const Array<Cell>& with_rounds = routes[2 * (step - age)];
    const Array<Cell>& without = routes[(2 * (step - age)) + 1];
    routes.back()[0].send<&Cell::add>(1);
    without[static_cast<int>(random() % kCells)].send<&Cell::add>(1);
    with_rounds.section({1, 3}).broadcast<&Cell::add>(1);
    expected += 4 + kCells;
    if (random() % 2 == 0) {
      co_await cells.call<&Cell::pass_and_wait>(with_rounds);
    } else {
      co_await cells.call<&Cell::pass>(with_rounds);
    }
  }
  co_await amulet::quiescence();
  CHECK(co_await cells.reduce<&Cell::sum>(op::sum) == expected);
}

TEST_CASE("a route that is dropped, or about to be, still delivers and finishes its rounds") {
  const std::vector<std::string> strategies = test::every_strategy();
  std::uint64_t turn = test::seeds(1).front();
  for (const test::Setup& setup : test::setups(2 * strategies.size())) {
    ++turn;
    test::succeed(test::with_strategy(setup, strategies[turn / 2 % strategies.size()]),
                  [turn] { return routes_come_back(turn); });
  }
}

TEST_CASE("a half-ended round, and a user's kind, outlast any number of reviews") {
  for (const test::Setup& setup : test::setups(6)) {
    test::succeed(test::with_strategy(setup, "two_level"), []() -> Task<> {
      const auto cells = Array<Cell>::create(4);
      const auto users = cells.via("x", comlib::Direct{});
      co_await users.call<&Cell::add>(1);
      const auto half = cells.via("half", comlib::EachToMany{});
      co_await cells.call<&Cell::pass>(half);
      co_await cells.section({0, 1}).call<&Cell::pass>(half);
      for (int step = 0; step < 40; ++step) {
        co_await cells.via("other", comlib::Tree{step + 1}).call<&Cell::add>(0);
      }
      const auto& instances = amulet::detail::Exchange::of(amulet::detail::this_pe()).instances;
      const auto count_of = [&](const std::string& name) {
        return std::ranges::count(instances, name,
                                  [](const auto& each) { return each.second->spec.name; });
      };
      CHECK(count_of("other") < 40);
      CHECK(count_of("x") == 1);
      co_await cells.section({2, 3}).call<&Cell::pass_and_wait>(half);
      CHECK(co_await cells.gather<&Cell::sum>() == std::vector(4, 3));
    });
  }
}

}  // namespace retirement_test
