// What the runtime measures, on the simulator's clock.
#include "tests/runtime/balance/worker.hpp"

namespace balance_test {
namespace {

struct Toiler : Branch<Toiler> {
  void work(Duration time) { spend(time); }
  void set_speed(double speed) { set_pe_speed(speed); }
};

struct SlowToBuild : Element<SlowToBuild> {
  SlowToBuild() { spend(1s); }
  void pup(auto& /*p*/) {}
  void after_migration() { spend(1s); }
};

doctest::Approx about(double seconds) { return doctest::Approx(seconds).epsilon(0.01).scale(1e-3); }

TEST_CASE("an element's load is the time in its methods and frames, wherever they ran") {
  test::succeed(test::simulated(3, 0), []() -> Task<> {
    const auto workers = Array<Worker>::create(6);
    co_await workers.call<&Worker::work_by_index>(10ms);
    co_await workers[0].call<&Worker::go_to>(2);
    co_await workers.call<&Worker::grind>(5, 1ms);
    co_await workers[4].call<&Worker::weigh>(7.0);
    const Loads loads = co_await present_loads();
    REQUIRE(loads.objects.size() == 6);
    CHECK(loads.objects[0].pe == 2);
    for (std::size_t i = 0; i < 6; ++i) {
      CHECK(loads.objects[i].index == i);
      CHECK(loads.objects[i].load == about(i == 4 ? 7 : 0.015 + 0.01 * static_cast<double>(i)));
    }
    // A quarter is carried over, but a load that was set stands.
    const Loads later = co_await present_loads();
    CHECK(later.objects[0].load == about(0.015 / 4));
    CHECK(later.objects[4].load == 7);
    CHECK(later.serial == 2);
  });
}

TEST_CASE("branches are background load, and main, constructors and hooks are none") {
  test::succeed(test::simulated(2, 0), []() -> Task<> {
    spend(1s);
    co_await Array<SlowToBuild>::create(1).ready();
    co_await balance(balancer::rotate);
    co_await Group<Toiler>::create()[1].call<&Toiler::work>(30ms);
    const Loads loads = co_await present_loads();
    CHECK(loads.objects.at(0).load == about(0));
    CHECK(loads.pes[0].background == about(0));
    CHECK(loads.pes[1].background == about(0.03));
  });
}

TEST_CASE("time on a slow PE counts for less, and a slow PE gets less") {
  test::succeed(test::simulated(2, 0), []() -> Task<> {
    CHECK_THROWS_WITH(set_pe_speed(0), "set_pe_speed needs a speed from 1e-6 to 1e6, not 0");
    co_await Group<Toiler>::create()[0].call<&Toiler::set_speed>(0.25);
    const auto workers = co_await all_on_first_pe(20);
    co_await workers.call<&Worker::work>(40ms);
    CHECK((co_await present_loads()).objects[0].load == about(0.01));
    CHECK((co_await balance()).before == about(5));
    CHECK(co_await counts_by_pe(workers) == std::vector{4, 16});
  });
}

TEST_CASE("links say who sent how much to whom, across arrays") {
  test::succeed(test::simulated(3, 0), []() -> Task<> {
    const auto senders = Array<Worker>::create(3);
    const auto hearers = Array<Worker>::create(3);
    co_await when_all(senders.ready(), hearers.ready());
    for (int i = 0; i < 2; ++i) senders[0].send<&Worker::tell>(hearers[2], 1000);
    senders[1].send<&Worker::tell>(senders[1], 1000);
    co_await quiescence();
    const Loads loads = co_await present_loads();
    REQUIRE(loads.links.size() == 1);
    CHECK(loads.links[0].from == 0);
    CHECK(loads.links[0].to == 5);
    CHECK(loads.links[0].messages == 2);
    CHECK(loads.links[0].bytes == doctest::Approx(2000).epsilon(0.03));
  });
}

TEST_CASE("a multicast links its sender to each member") {
  test::succeed(test::simulated(2, 0), []() -> Task<> {
    const auto workers = Array<Worker>::create(4);
    workers[1].send<&Worker::tell_all>(workers.section({0, 3}));
    co_await quiescence();
    Loads loads = co_await present_loads();
    REQUIRE(loads.links.size() == 2);
    std::ranges::sort(loads.links, {}, &Loads::Link::to);
    CHECK(loads.links[0].to == 0);
    CHECK(loads.links[1].to == 3);
    for (const Loads::Link& link : loads.links) CHECK(link.from == 1);
  });
}

TEST_CASE("graph brings together the elements that talk") {
  test::succeed(test::simulated(4, 0), []() -> Task<> {
    // Four rings, each of which starts with a quarter of its members on every PE.
    const auto workers = Array<Worker>::create(64, 1.0);
    co_await workers.ready();
    for (int i = 0; i < 64; ++i) workers[i].send<&Worker::tell>(workers[(i + 4) % 64], 100);
    co_await quiescence();
    CHECK((co_await balance(balancer::graph)).after == 1);
    const auto states = co_await states_of(workers);
    for (const auto& state : states) CHECK(state.pe == states[state.index % 4].pe);
  });
}

TEST_CASE("a simulated job balances the same way every time") {
  const auto program = []() -> Task<> {
    const auto workers = Array<Worker>::create(50);
    co_await workers.call<&Worker::work_by_index>(1us);
    print("{}\n", (co_await balance(balancer::greedy)).after);
    for (const auto& state : co_await states_of(workers)) print("{}\n", state.pe);
  };
  CHECK(test::succeed(test::simulated(5, 3), program) ==
        test::succeed(test::simulated(5, 3), program));
}

}  // namespace
}  // namespace balance_test
