// +balance-every: its period, and how it gets on with frames, quiescence and deadlock.
#include "tests/runtime/balance/worker.hpp"

namespace balance_test {
namespace {

test::Setup periodic(int pes, std::uint64_t seed) {
  return with_flags(test::simulated(pes, seed), {"+balance-every=0.01"});
}

test::Setup restless(const test::Setup& setup) {
  return with_flags(setup, {"+balance-every=1e-5", "+balancer=rotate"});
}

TEST_CASE("periodic balancing keeps to its period") {
  test::succeed(with_flags(periodic(2, 0), {"+balancer=rotate"}), []() -> Task<> {
    const auto workers = Array<Worker>::create(1);
    while (now() < 105ms) co_await workers[0].call<&Worker::work>(10us);
    // A period starts when a balancing ends.
    const int balancings = (co_await states_of(workers))[0].moves;
    CHECK(balancings >= 7);
    CHECK(balancings <= 10);
  });
}

TEST_CASE("an element whose frames outlast the period moves between them") {
  for (const auto seed : test::seeds(6)) {
    test::succeed(periodic(2, seed), []() -> Task<> {
      const auto workers = co_await all_on_first_pe(8);
      for (int i = 0; i < 3; ++i) co_await workers.call<&Worker::grind>(1000, 10us);
      CHECK(co_await counts_by_pe(workers) == std::vector{4, 4});
    });
  }
}

TEST_CASE("elements in frames that never end do not keep the others from moving") {
  test::succeed(periodic(2, 0), []() -> Task<> {
    const auto stuck = co_await all_on_first_pe(1, 4.0);
    const auto workers = co_await all_on_first_pe(4, 1.0);
    Promise<> started;
    stuck[0].send<&Worker::wait>(started.callback());
    for (int step = 0; step < 50; ++step) co_await workers.call<&Worker::work>(1ms);
    CHECK(co_await counts_by_pe(workers) == std::vector{0, 4});
  });
}

TEST_CASE("a move that waits for a frame gives way to the element's own wishes") {
  test::succeed(restless(test::simulated(3, 0)), []() -> Task<> {
    const auto workers = Array<Worker>::create(with(OnPe{0}), 3);
    std::vector<Promise<>> started(3);
    for (int i = 0; i < 3; ++i) workers[i].send<&Worker::wait>(started[i].callback());
    co_await workers.call<&Worker::work>(1ms);
    co_await quiescence();
    for (int i = 0; i < 3; ++i) REQUIRE(workers[i].local() != nullptr);
    workers[1].local()->set_migratable(false);
    workers[2].local()->set_migratable(false);
    workers[2].local()->migrate(2);
    for (int i = 0; i < 3; ++i) workers[i].send<&Worker::go>(Tag{});
    co_await quiescence();
    const auto states = co_await states_of(workers);
    CHECK(states[0].moves > 0);
    CHECK(states[1].moves == 0);
    CHECK(states[2].pe == 2);
  });
}

TEST_SUITE_BEGIN("anywhere");

TEST_CASE("under periodic balancing no message is lost, and quiescence comes") {
  for (const test::Setup& setup : test::setups(28)) {
    test::succeed(restless(setup), []() -> Task<> {
      const auto workers = Array<Worker>::create(10);
      std::vector<Promise<>> tokens(10);
      for (int i = 0; i < 10; ++i) workers[i].send<&Worker::relay>(299, tokens[i].callback());
      co_await balance();
      co_await quiescence();
      for (const auto& state : co_await states_of(workers)) CHECK(state.calls == 300);
    });
  }
}

TEST_CASE("under periodic balancing a deadlock is still reported") {
  for (const test::Setup& setup : test::setups(7, false)) {
    const test::Ending ending = test::run_job(restless(setup), []() -> Task<> {
      const auto workers = Array<Worker>::create(4);
      co_await workers.call<&Worker::grind>(100, 10us);
      Promise<> started;
      co_await workers[3].call<&Worker::wait>(started.callback());
    });
    CHECK(ending.code == 1);
    CHECK_MESSAGE(ending.error.starts_with("deadlock"), ending.error);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace balance_test
