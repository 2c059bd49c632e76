// Quiescence comes after the last message and always comes; and a seed fixes a simulated run.
#include <atomic>

#include "amulet/runtime/api/settings.hpp"
#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;
using namespace std::chrono_literals;

struct Hopper : Element<Hopper> {
  void pup(auto& p) { p | hops; }

  void hop(int left) {
    ++hops;
    if (left == 1) return;
    const auto next = my_array()[(5 * my_index() + left) % my_array().shape()];
    next.with(Priority{left % 3 - 1}).send<&Hopper::hop>(left - 1);
  }
  void chatter(int left) {
    print("{} on {} at {}\n", my_index(), my_pe(), now().count());
    if (left == 0) return;
    for (const int step : {1, 4})
      my_array()[(my_index() + step) % 9].send<&Hopper::chatter>(left - 1);
  }
  int take_count() { return std::exchange(hops, 0); }
  Task<int> after_quiet() {
    co_await quiescence();
    co_return std::exchange(hops, 0);
  }
  Task<> doze() const { co_await sleep(1h); }

  int hops = 0;
};

Task<> hop_rounds(int rounds) {
  const auto hoppers = Array<Hopper>::create(11);
  for (int round = 0; round < rounds; ++round) {
    const int length = 1 + round % 17;
    for (const int token : {0, 5, 10}) hoppers[token].send<&Hopper::hop>(length);
    co_await quiescence();
    REQUIRE(co_await hoppers.reduce<&Hopper::take_count>(op::sum) == 3 * length);
  }
}

TEST_CASE("quiescence, asked for at once, comes only after the last hop") {
  everywhere([] { return hop_rounds(40); });
  succeed(simulated(5, 2), [] { return hop_rounds(1000); });
}

TEST_CASE("quiescence comes as the counters cross 2^31, 2^32 and 2^64") {
  for (const std::uint64_t edge : {std::uint64_t{1} << 31, std::uint64_t{1} << 32, 0UL}) {
    for (Setup setup : setups(4, false)) {
      setup.adjust = [=](detail::Settings& settings) { settings.scheduler.first_count = edge - 9; };
      succeed(setup, []() -> Task<> {
        co_await hop_rounds(12);
        CHECK(detail::this_pe().outbox.traffic().sent -
                  detail::this_pe().process.settings.first_count >
              9);
      });
    }
  }
}

TEST_CASE("every waiter for quiescence gets it, and a sleeper does not hold it off") {
  everywhere([]() -> Task<> {
    const auto hoppers = Array<Hopper>::create(11);
    hoppers[7].send<&Hopper::doze>();
    hoppers[3].send<&Hopper::hop>(60);
    CHECK(co_await hoppers.reduce<&Hopper::after_quiet>(op::sum) == 60);
  });
}

TEST_CASE("a seed gives the same simulated run every time" * doctest::test_suite("alone")) {
  const auto history = [](std::uint64_t seed, bool chaos) {
    return succeed(simulated(5, seed, chaos), []() -> Task<> {
      Array<Hopper>::create(9).broadcast<&Hopper::chatter>(4);
      co_await quiescence();
    });
  };
  for (const bool chaos : {false, true}) {
    CHECK(history(3, chaos) == history(3, chaos));
    CHECK(history(3, chaos) != history(6, chaos));
  }
}

}  // namespace
