// offload, until and ExternalPromise: their results, and that each is work in flight.
#include <sched.h>

#include <amulet/compose.hpp>
#include <amulet/external.hpp>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <random>
#include <set>
#include <thread>

#include "tests/runtime/api/checks.hpp"

namespace external_test {
namespace {

using namespace amulet;
using namespace std::chrono_literals;
using namespace test;

void nap(Duration length = 3ms) { std::this_thread::sleep_for(length); }

struct Waiter : Element<Waiter> {
  Task<> wait_for_all_three() {
    steps += co_await offload([] {
      nap(1ms);
      return 1;
    });
    co_await until([deadline = now() + 1ms] { return now() > deadline; });
    ++steps;
    ExternalPromise<int> promise;
    const Future<int> value = promise.future();
    const std::jthread setter([own = std::move(promise)] {
      nap(1ms);
      own.set_value(1);
    });
    steps += co_await value;
  }
  Task<> speak() const {
    for (int i = 0; i < 3; ++i) {
      co_await offload([] { nap(std::chrono::microseconds(std::random_device()() % 2000)); });
      print("{} at {}\n", my_index(), now().count());
      co_await until([deadline = now() + 50us] { return now() > deadline; });
    }
  }
  int count() const { return steps; }
  void pup(auto& p) { p | steps; }

  int steps = 0;
};

TEST_CASE("quiescence and scopes wait for the outside world") {
  everywhere(
      []() -> Task<> {
        const auto waiters = Array<Waiter>::create(4);
        waiters.broadcast<&Waiter::wait_for_all_three>();
        co_await quiescence();
        CHECK(co_await waiters.gather<&Waiter::count>() == Ints(4, 3));
        co_await finish([&] { waiters.broadcast<&Waiter::wait_for_all_three>(); });
        CHECK(co_await waiters.gather<&Waiter::count>() == Ints(4, 6));

        std::atomic<bool> ran = false;
        co_await finish([&] {
          offload([&] {
            nap();
            ran = true;
          });
        });
        CHECK(ran);
        CHECK(co_await error_awaiting(finish([] { offload([] { throw Error("unseen"); }); })) ==
              Has{"nothing awaited offload", "unseen"});
      },
      14);
}

TEST_CASE("an offload gives its result or its exception, while its PE runs on") {
  everywhere(
      []() -> Task<> {
        std::promise<int> given;
        const auto result = offload(
            [taken = given.get_future()]() mutable { return std::make_unique<int>(taken.get()); });
        given.set_value(co_await Array<Waiter>::create(1)[0].call<&Waiter::count>() + 7);
        CHECK(*co_await result == 7);
        CHECK_THROWS_AS(co_await offload([] { throw std::range_error("far"); }), std::range_error);
        CHECK(co_await error_awaiting(offload([] { return quiescence(); })) ==
              Has{"an offloaded function runs on no PE"});
      },
      7);
}

TEST_CASE("until passes on its predicate's exception, and stops polling for a dropped future") {
  everywhere(
      []() -> Task<> {
        CHECK(co_await error_awaiting(until([]() -> bool { throw Error("no device"); })) ==
              "no device");
        int polls = 0;
        const auto never = [&] { return ++polls < 0; };
        const auto polled = [&] { return polls > 2; };
        const std::size_t first = (co_await when_any(until(never), until(polled))).index();
        CHECK(first == 1);
        const int so_far = polls;
        co_await quiescence();
        CHECK(polls == so_far);
      },
      7);
}

TEST_CASE("an ExternalPromise gives one value or error, before or after its future is taken") {
  everywhere(
      []() -> Task<> {
        const ExternalPromise<std::string> early;
        early.set_value("early");
        CHECK(co_await early.future() == "early");
        CHECK(error_of([&] { early.set_value("again"); }) == Has{"a second result"});
        CHECK(error_of([&] { static_cast<void>(early.future()); }) == Has{"only one future"});

        const ExternalPromise<> failing;
        Future<> failure = failing.future();
        const std::jthread thread([&] { failing.set_error("the disk is full"); });
        CHECK(co_await error_awaiting(std::move(failure)) == "the disk is full");

        ExternalPromise<int> dropped;
        Future<int> never = dropped.future();
        const std::jthread dropper([&] { dropped = {}; });
        CHECK(co_await error_awaiting(std::move(never)) == Has{"dropped without a result"});

        static_cast<void>(ExternalPromise<>().future());  // Nobody is left to mind.
        co_await quiescence();
      },
      7);
}

TEST_SUITE("alone") {
  TEST_CASE("a long wait for another thread is no deadlock, and one after it is") {
    for (const Setup& setup : {Setup{{"+p2"}}, simulated(3, 1)}) {
      const Ending ending = run_job(setup, []() -> Task<> {
        const ExternalPromise<> promise;
        const Future<> set = promise.future();
        const std::jthread thread([&] {
          nap(400ms);
          promise.set_value();
        });
        co_await set;
        co_await for_ever();
      });
      CHECK(ending.error == Has{"deadlock", "main", "waits for a Promise"});
    }
  }

  TEST_CASE("an ExternalPromise may outlive its job") {
    const ExternalPromise<int> promise;
    succeed({{"+p2"}}, [&]() -> Task<> {
      static_cast<void>(promise.future());
      co_return;
    });
    CHECK_NOTHROW(promise.set_value(1));
  }

  TEST_CASE("a simulation with offloads of any real length repeats for its seed") {
    const auto program = []() -> Task<> {
      co_await Array<Waiter>::create(6).call<&Waiter::speak>();
    };
    for (const std::uint64_t seed : seeds(4)) {
      const Setup setup = simulated(4, seed, true);
      CHECK(succeed(setup, program) == succeed(setup, program));
    }
  }

  TEST_CASE("a simulation goes on beside an offload that waits for a PE") {
    succeed(simulated(2, 1), []() -> Task<> {
      std::promise<void> given;
      const Future<> done = offload([taken = given.get_future()] { taken.wait(); });
      co_await sleep(10ms);
      CHECK(!done.ready());
      given.set_value();
      co_await done;
    });
  }

  TEST_CASE("helper threads are few, unpinned, made when needed, and end with the job") {
    const auto helpers = [] {
      int count = 0;
      for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string name;
        std::ifstream(task.path() / "comm") >> name;
        count += name == "amulet-helper" ? 1 : 0;
      }
      return count;
    };
    const auto cpus = [] {
      cpu_set_t set;
      ::sched_getaffinity(0, sizeof set, &set);
      return CPU_COUNT(&set);
    };
    const int all_cpus = cpus();
    succeed({{"+p2"}}, [&]() -> Task<> {
      CHECK(helpers() == 0);
      for (int i = 0; i < 5; ++i) CHECK(co_await offload(cpus) == all_cpus);
      CHECK(helpers() == 1);
      for (int i = 0; i < 50; ++i) offload([] { nap(1ms); });
      co_await quiescence();
      CHECK(helpers() <= 4);
    });
    // A thread that has been joined may be listed for a moment longer.
    while (helpers() != 0) std::this_thread::yield();
  }

  TEST_CASE("a checkpoint waits for an offload, and names whoever waits for anything else") {
    const std::string folder = scratch_folder();
    for (const Setup& setup : {Setup{{"+p2"}}, simulated(3, 1)}) {
      succeed(setup, [&]() -> Task<> {
        const int state = 0;
        const Future<> slow = offload([] { nap(30ms); });
        co_await checkpoint(folder, state);
        CHECK(slow.ready());

        bool go = false;
        const auto wait = [&]() -> Task<> { co_await until([&] { return go; }); };
        auto waiting = when_all(wait());
        CHECK(co_await error_awaiting(checkpoint(folder, state)) ==
              Has{"main on PE 0 has a live frame", "waits for until"});
        go = true;
        co_await waiting;

        const ExternalPromise<> promise;
        const Future<> pending = promise.future();
        CHECK(co_await error_awaiting(checkpoint(folder, state)) ==
              Has{"main on PE 0 has left an ExternalPromise pending"});
        promise.set_value();
        co_await checkpoint(folder, state);
      });
    }
  }
}

}  // namespace
}  // namespace external_test
