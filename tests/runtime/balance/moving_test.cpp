// move_point: a method that moves in mid-loop, and still answers whoever called it.
#include <amulet/compose.hpp>
#include <amulet/moving.hpp>
#include <cmath>
#include <set>

#include "amulet/runtime/scheduler/pe.hpp"
#include "tests/runtime/api/checks.hpp"

namespace moving_test {
namespace {

using namespace amulet;
using namespace test;

/// Its loop passes values round a ring, so a lost or repeated step changes the sum.
struct Runner : Element<Runner> {
  Task<long> run(int steps, std::vector<int> baggage) {
    const int count = my_array().shape();
    for (; step < steps; ++step) {
      co_await move_point<&Runner::run>(steps, baggage);
      seen.insert(my_pe());
      my_array()[(my_index() + 1) % count].send<&Runner::mail>(Tag{step}, step + baggage.back());
      sum += co_await mail.receive(Tag{step});
      if (hops) migrate((my_pe() + 1) % num_pes());
    }
    step = 0;
    co_return std::exchange(sum, 0);
  }
  Task<> throw_after_moving(bool has_moved) {
    migrate((my_pe() + 1) % num_pes());
    if (!has_moved) co_await move_point<&Runner::throw_after_moving>(true);
    throw Error("late");
  }
  Task<> record(int steps) {
    while (step < steps) {
      ++step;
      migrate((my_pe() + 1) % num_pes());
      co_await move_point<&Runner::record>(steps);
      co_await yield();
    }
  }
  /// Its partner asks to move at each step, even once this one is to be destroyed.
  Task<int> count_down(Array<Runner> partners, int left) {
    for (; left > 0; --left) {
      co_await move_point<&Runner::count_down>(partners, left);
      partners[my_index()].send<&Runner::leave>();
      co_await sleep(std::chrono::microseconds(20));
    }
    co_return 7;
  }
  void leave() { migrate((my_pe() + 1) % num_pes()); }
  Task<> nested() { co_await record(1); }
  void hop() { hops = true; }
  int steps_done() const { return step; }
  int places() const { return static_cast<int>(seen.size()); }
  void pup(auto& p) { p | step | sum | hops | seen; }

  Inbox<int> mail;
  int step = 0;
  long sum = 0;
  bool hops = false;
  std::set<int> seen;
};

constexpr int kSteps = 14;
constexpr long kSum = (kSteps * (kSteps - 1) / 2) + (kSteps * 5);

TEST_SUITE("anywhere") {
  TEST_CASE("a loop that moves answers its reduce, gather, call or section") {
    for (const bool hops : {false, true}) {
      everywhere([hops]() -> Task<> {
        const auto runners = Array<Runner>::create(5);
        if (hops) co_await runners.call<&Runner::hop>();
        const Ints small{5};
        const Ints large(5000, 5);
        CHECK(co_await runners.reduce<&Runner::run>(op::sum, kSteps, large) == 5 * kSum);
        CHECK(co_await runners.gather<&Runner::run>(kSteps, small) == std::vector(5, kSum));
        co_await runners.call<&Runner::run>(kSteps, small);
        const Future<long> one = runners[0].call<&Runner::run>(kSteps, small);
        CHECK(co_await runners.section(1, 5, 1).reduce<&Runner::run>(op::sum, kSteps, small) ==
              4 * kSum);
        CHECK(co_await one == kSum);
        if (hops && !detail::this_pe().queue.chaos) {
          CHECK(co_await runners.reduce<&Runner::places>(op::min) == num_pes());
        }
      });
    }
  }

  TEST_CASE("a scope, and the destroy of its array, wait for a loop that moves") {
    everywhere([]() -> Task<> {
      const auto runners = Array<Runner>::create(3);
      co_await finish([&] { runners.broadcast<&Runner::record>(9); });
      CHECK(co_await runners.gather<&Runner::steps_done>() == Ints(3, 9));
      const auto partners = Array<Runner>::create(with(BoundTo{runners}), 3);
      const Future<int> results = runners.reduce<&Runner::count_down>(op::sum, partners, 6);
      co_await runners.destroy();
      CHECK(co_await results == 21);
    });
  }

  TEST_CASE("an exception after a move reaches the caller, and a misplaced move_point throws") {
    everywhere(
        []() -> Task<> {
          const auto runners = Array<Runner>::create(2);
          const Has late{"threw in", "throw_after_moving: late"};
          CHECK(co_await error_awaiting(runners[0].call<&Runner::throw_after_moving>(false)) ==
                late);
          CHECK(co_await error_awaiting(runners.call<&Runner::throw_after_moving>(false)) == late);
          CHECK(co_await error_awaiting(
                    finish([&] { runners[1].send<&Runner::throw_after_moving>(false); })) == late);
          CHECK(co_await error_awaiting(runners[0].call<&Runner::nested>()) ==
                Has{"not in a task that the method awaits"});
          const auto in_main = []() -> Task<> { co_await move_point<&Runner::nested>(); };
          CHECK(co_await error_awaiting(in_main()) == Has{"only in a method of an object"});
          CHECK(error_of([] { set_position({1, 2, 3}); }) == Has{"only in a method of an object"});
        },
        7);
  }
}

/// Loops until it is told to stop.
struct Looper : Element<Looper> {
  Task<int> loop(bool balances) {
    set_load(1);
    while (!stopped) {
      co_await move_point<&Looper::loop>(balances);
      if (balances && std::exchange(first, false)) moved = (co_await balance()).moved;
      co_await sleep(std::chrono::microseconds(20));
    }
    co_return my_pe();
  }
  Task<> block() { co_await gate.receive(); }
  void stop() { stopped = true; }
  std::uint64_t reported() const { return moved; }
  void pup(auto& p) { p | stopped | first | moved; }

  Inbox<> gate;
  bool stopped = false;
  bool first = true;
  std::uint64_t moved = 0;
};

Task<Ints> counts_at_end(Array<Looper> loopers, Future<Ints> places) {
  co_await sleep(std::chrono::milliseconds(3));
  loopers.broadcast<&Looper::stop>();
  Ints counts(num_pes());
  for (const int pe : co_await places) ++counts[pe];
  co_return counts;
}

TEST_CASE("elements that start on one PE are balanced inside their loops, with their partners") {
  for (const std::uint64_t seed : seeds(6)) {
    const int pes = seed % 2 == 0 ? 4 : 70;
    Setup setup = simulated(pes, 3 * seed);
    const bool periodic = seed % 3 != 0;
    if (periodic)
      setup.flags.push_back(seed % 3 == 1 ? "+balance-every=0.0005" : "+balancer=bisect");
    succeed(setup, [=]() -> Task<> {
      const auto loopers = Array<Looper>::create(with(OnPe{0}), 2 * pes);
      const auto partners = Array<Runner>::create(with(BoundTo{loopers}), 2 * pes);
      co_await partners.ready();
      Future<Ints> places = loopers.gather<&Looper::loop>(false);
      co_await sleep(std::chrono::microseconds(200));
      if (seed % 3 != 1) CHECK((co_await balance()).moved >= 2U * (pes - 1));
      CHECK(co_await counts_at_end(loopers, std::move(places)) == Ints(pes, 2));
    });
  }
}

TEST_CASE("an element may await balance in its loop, and a second coroutine pins it") {
  succeed(simulated(2, 0), []() -> Task<> {
    const auto loopers = Array<Looper>::create(with(OnPe{0}), 2);
    loopers[0].send<&Looper::block>();
    const Future<int> pinned = loopers[0].call<&Looper::loop>(false);
    const Future<int> caller = loopers[1].call<&Looper::loop>(true);
    co_await sleep(std::chrono::milliseconds(1));
    loopers.broadcast<&Looper::stop>();
    CHECK(co_await pinned == 0);
    CHECK(co_await caller == 1);
    CHECK(co_await loopers[1].call<&Looper::reported>() == 1);
    CHECK(co_await error_awaiting(checkpoint(scratch_folder(), 0)) ==
          Has{"live frame", "Loops and checkpoints"});
  });
}

struct Marker : Element<Marker, Index<2>> {
  void place() {
    if (my_index()[0] == 1) set_position({0.5, -1.0 * my_index()[1], 9});
    CHECK(error_of([] { set_position({0, HUGE_VAL, 0}); }) == Has{"finite"});
    migrate((my_pe() + 1) % num_pes());
  }
  void pup(auto& /*p*/) {}
};

Task<> check_positions() {
  std::vector<Position> seen;
  co_await balance([&](const Loads& loads, std::span<const Position> positions) {
    CHECK(positions.size() == loads.objects.size());
    seen.assign(positions.begin(), positions.end());
    return balancer::curve(loads, positions);
  });
  const std::vector<Position> expected{{0, 0, 0}, {0, 1, 0}, {0.5, 0, 9}, {0.5, -1, 9}};
  CHECK((seen == expected));
}

TEST_CASE("a balancer gets positions, which move and are saved, or else the dense index") {
  const std::string folder = scratch_folder();
  succeed(simulated(3, 0), [&]() -> Task<> {
    co_await Array<Marker>::create({2, 2}).call<&Marker::place>();
    co_await checkpoint(folder, 0);
    co_await check_positions();
  });
  succeed({{"+p2", "+restart=" + folder}}, []() -> Task<> {
    int state = 0;
    co_await restore(state);
    co_await check_positions();
  });
}

TEST_CASE("curve and bisect give each PE a compact part of a grid") {
  for (const int depth : {1, 8}) {
    Loads loads{.pes = std::vector<Loads::Pe>(depth == 1 ? 4 : 8)};
    std::vector<Position> positions;
    for (int i = 0; i < 64 * depth; ++i) {
      loads.objects.push_back({.load = 1, .pe = i % static_cast<int>(loads.pes.size())});
      const int row = i / 8;
      const int layer = i / 64;
      positions.push_back({1.0 * (i % 8), 1.0 * (row % 8), 1.0 * layer});
    }
    for (const auto& moves :
         {balancer::curve(loads, positions), balancer::bisect(loads, positions)}) {
      Loads after = loads;
      for (const Move& move : moves) after.objects[move.object].pe = move.pe;
      std::set<std::tuple<int, bool, bool, bool>> corners;
      for (std::size_t i = 0; i < positions.size(); ++i) {
        corners.emplace(after.objects[i].pe, positions[i].x < 4, positions[i].y < 4,
                        positions[i].z < 4);
      }
      CHECK(corners.size() == loads.pes.size());
      CHECK(imbalance(after) == 1);
      CHECK(balancer::curve(after, positions).empty());
      CHECK(balancer::bisect(after, positions).empty());
    }
  }
  CHECK(error_of([] { balancer::curve({.pes = {{}}, .objects = {{}}}, {}); }) ==
        Has{"one position for each"});
}

struct Weight : Element<Weight> {
  void weigh(double first, double rest) { set_load(my_index() == 0 ? first : rest); }
  Task<> toil(int steps, bool is_even) {
    for (; step < steps; ++step) {
      co_await move_point<&Weight::toil>(steps, is_even);
      for (int i = is_even || 2 * my_index() < my_array().shape() ? 8 : 1; i > 0; --i)
        co_await yield();
      co_await allreduce();
    }
  }
  void pup(auto& p) { p | step; }

  int step = 0;
};

TEST_CASE("with nothing to gain, no balancer moves anything") {
  for (const std::string name : {"refine", "greedy", "graph", "curve", "bisect"}) {
    for (const int pes : {8, 80}) {
      Setup setup = simulated(pes, 1);
      setup.flags.push_back("+balancer=" + name);
      succeed(setup, []() -> Task<> {
        const auto weights = Array<Weight>::create(8 * num_pes());
        co_await weights.call<&Weight::weigh>(1.0, 1.0);
        CHECK((co_await balance()).moved == 0);
        co_await weights.call<&Weight::weigh>(100.0, 0.01);
        co_await balance();
        for (int i = 0; i < 3; ++i) CHECK((co_await balance()).moved == 0);
      });
    }
  }
}

TEST_CASE("+balance-every auto balances an uneven load a few times, and an even one never") {
  for (const bool is_even : {true, false}) {
    succeed({{"+p4", "+simulate=1", "+balance-every=auto"}}, [=]() -> Task<> {
      co_await Array<Weight>::create(64).call<&Weight::toil>(1500, is_even);
      std::uint64_t serial = 0;
      const BalanceReport report = co_await balance([&](const Loads& loads) {
        serial = loads.serial;
        return std::vector<Move>();
      });
      CHECK(report.before < 1.06);
      CHECK(serial >= (is_even ? 1 : 2));
      CHECK(serial <= (is_even ? 1 : 8));
    });
  }
}

}  // namespace
}  // namespace moving_test
