// parallel_for and parallel_reduce: each index once, the same bits, and who helps.
#include <amulet/process.hpp>
#include <atomic>
#include <climits>
#include <thread>

#include "amulet/runtime/scheduler/pe.hpp"

#include "tests/runtime/api/checks.hpp"

namespace loops_test {
namespace {

using namespace amulet;
using namespace std::chrono_literals;
using namespace test;

/// Whether nested loops to this depth ran each innermost index once.
bool covers(int size, int depth) {
  if (depth == 0) return true;
  Ints runs(size);
  parallel_for(0, size, [&](int i) { runs[i] += covers(size, depth - 1) ? 1 : 2; });
  return runs == Ints(size, 1);
}

double awkward_sum() {
  return parallel_reduce(1, 20'000, op::sum, [](int i) { return (i % 3 == 0 ? -1e9 : 7.0) / i; });
}

struct Looper : Branch<Looper> {
  Task<bool> loop(double expected) const {
    bool right = true;
    for (int round = 0; round < 6 + my_index(); ++round) {
      right =
          right && covers(40'000, 1) && covers(30, 2) && covers(3, 6) && awkward_sum() == expected;
      co_await yield();
    }
    co_return right;
  }
  void nothing() const {}
};

TEST_CASE("nested and concurrent loops run each index once, and sum to the same bits") {
  const double expected = awkward_sum();  // Outside a job, a loop is a plain one.
  everywhere(
      [&]() -> Task<> {
        const auto loopers = Group<Looper>::create();
        CHECK(co_await loopers[0].call<&Looper::loop>(expected));
        CHECK(co_await loopers.reduce<&Looper::loop>(op::logical_and, expected));
      },
      2, false);
}

TEST_CASE("a loop takes any integer range, and any operation") {
  everywhere(
      []() -> Task<> {
        const auto one = [](auto /*i*/) { return 1; };
        CHECK(parallel_reduce(5, 5, op::sum, one) == 0);
        CHECK(parallel_reduce(5, -5, op::product, one) == 1);
        CHECK(parallel_reduce(-300, 300, op::sum, [](int i) { return i; }) == -300);
        CHECK(parallel_reduce(INT_MAX - 1001, INT_MAX, op::sum, one) == 1001);
        CHECK(parallel_reduce(std::int8_t{-128}, std::int8_t{127}, op::sum, one) == 255);
        CHECK(parallel_reduce(0, Ints(1000).size(), op::concat, [](std::size_t i) {
                return Ints{static_cast<int>(i)};
              }) == count_to(1000));
        CHECK(parallel_reduce(0, 3000, op::exact_sum,
                              [](int i) { return std::array{1e100, 1.0, -1e100}[i % 3]; }) == 1000);
        CHECK(error_of([&] { parallel_reduce(0, 0, op::min, one); }) ==
              Has{"no indices", "identity"});
        CHECK(error_of([&] { parallel_for(-1, 5U, one); }) == Has{"negative index"});
        co_return;
      },
      1, false);
}

TEST_CASE("the caller gets the exception of the lowest index, and a body may not send") {
  everywhere(
      []() -> Task<> {
        for (int round = 0; round < 50; ++round) {
          CHECK(error_of([] {
                  parallel_for(0, 5000, [](int i) {
                    if (i % 1000 == 999) throw Error(std::to_string(i));
                  });
                }) == "999");
        }
        const auto loopers = Group<Looper>::create();
        for (const int size : {1, 100}) {
          CHECK(error_of([&] {
                  parallel_for(0, size, [&](int /*i*/) { loopers[0].send<&Looper::nothing>(); });
                }) == Has{"the body of a parallel_for", "may not send"});
        }
        co_await loopers.call<&Looper::nothing>();
      },
      2, false);
}

/// Returns only if `count` threads are in its body at once. Gives the PEs that they were.
Ints meet(int count) {
  std::atomic<int> present = 0;
  return sorted(parallel_reduce(0, count, op::concat, [&](int /*i*/) {
    for (++present; present < count;) std::this_thread::yield();
    return Ints{my_pe()};
  }));
}

struct Helped final : detail::Observer {
  void helped(const detail::Context& /*context*/, detail::Ticks time) override { total += time; }
  detail::Ticks total = 0;
};

TEST_SUITE("alone") {
  TEST_CASE("idle PEs help, sleeping or not, and in nested loops too") {
    succeed({{"+p3"}}, []() -> Task<> {
      CHECK(meet(3) == count_to(3));
      co_await sleep(20ms);
      CHECK(meet(3) == count_to(3));
      parallel_for(0, 2, [](int i) {
        if (i == 1) CHECK(meet(3) == count_to(3));
      });
    });
  }

  TEST_CASE("a helper's time is reported as its caller's") {
    Helped observer;
    succeed({{"+p2"}}, [&]() -> Task<> {
      detail::Scheduler& scheduler = detail::this_pe().scheduler;
      scheduler.observe(observer, detail::Observer::kEnds);
      std::atomic<bool> helper_done = false;
      parallel_for(0, 2, [&](int i) {
        if (i == 1) {
          compute_for(20ms);
          helper_done = true;
        }
        while (!helper_done) std::this_thread::yield();
      });
      CHECK(observer.total != 0);
      co_return;
    });
  }
}

}  // namespace
}  // namespace loops_test
