// A program that calls neither balance nor checkpoint anywhere, and so needs a binary of its own.
#include <chrono>
#include <csignal>
#include <string>
#include <vector>

#include "amulet/runtime/scheduler/pe.hpp"
#include "tests/support/jobs.hpp"

namespace {

using amulet::Array;
using amulet::Task;

struct Plodder : amulet::Element<Plodder> {
  void work() {
    amulet::detail::this_pe().transport.spend(std::chrono::microseconds(200));
    my_array()[(my_index() + 1) % static_cast<int>(my_array().size())].send<&Plodder::hear>();
  }
  void hear() {}
  std::vector<int> count() const {
    std::vector<int> by_pe(amulet::num_pes());
    by_pe[amulet::my_pe()] = 1;
    return by_pe;
  }
  void pup(auto& /*p*/) {}
};

/// It looks from beneath `balance`, which would turn measuring on merely by being named.
amulet::Loads measured_under(std::vector<std::string> flags) {
  flags.insert(flags.end(), {"+p2", "+simulate=0"});
  amulet::Loads seen;
  test::succeed({flags}, [&]() -> Task<> {
    co_await Array<Plodder>::create(4).call<&Plodder::work>();
    co_await amulet::detail::start_balancing([&](const amulet::Loads& loads, auto /*positions*/) {
      seen = loads;
      return std::vector<amulet::Move>();
    });
  });
  REQUIRE(seen.objects.size() == 4);
  return seen;
}

TEST_CASE("a program that does not balance measures nothing, whichever balancer is named") {
  for (const std::string name : {"refine", "graph"}) {
    const amulet::Loads loads = measured_under({"+balancer", name});
    for (const amulet::Loads::Object& object : loads.objects) CHECK(object.load == 0);
    CHECK(loads.links.empty());
  }
}

TEST_CASE("+balance-every measures time, and traffic only for a balancer that uses it") {
  for (const std::string name : {"refine", "graph"}) {
    const amulet::Loads loads = measured_under({"+balance-every=1000", "+balancer", name});
    for (const amulet::Loads::Object& object : loads.objects) CHECK(object.load >= 200e-6);
    CHECK(loads.links.size() == (name == "graph" ? 4 : 0));
  }
}

TEST_CASE("+balance-every spreads the work, also if PE 0 has none") {
  for (const auto seed : test::seeds(6)) {
    test::Setup setup = test::simulated(7, seed);
    setup.flags.emplace_back("+balance-every=0.01");
    test::succeed(setup, []() -> Task<> {
      const auto plodders = Array<Plodder>::create(with(amulet::OnPe{6}), 28);
      for (int step = 0; step < 40; ++step) co_await plodders.call<&Plodder::work>();
      CHECK(co_await plodders.reduce<&Plodder::count>(amulet::op::sum) == std::vector(7, 4));
    });
  }
}

Task<> signal_self() {
  std::raise(SIGUSR1);
  amulet::print("still here\n");
  co_return;
}

volatile std::sig_atomic_t own_handler_ran = 0;

TEST_CASE("SIGUSR1 does not end a program that takes no checkpoint, which may handle it itself") {
  std::signal(SIGUSR1, SIG_DFL);
  CHECK(test::succeed({{"+p2"}}, signal_self) == "still here\n");
  std::signal(SIGUSR1, [](int /*signal*/) { own_handler_ran = 1; });
  test::succeed({{"+p2"}}, signal_self);
  CHECK(own_handler_ran == 1);
}

}  // namespace
