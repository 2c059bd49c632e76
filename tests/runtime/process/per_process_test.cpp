// PerProcess: one mutable value in each process, whichever PE or thread asks.
#include <amulet/external.hpp>
#include <amulet/process.hpp>
#include <atomic>
#include <mutex>

#include "tests/runtime/api/checks.hpp"

namespace per_process_test {
namespace {

using namespace amulet;
using namespace std::chrono_literals;
using namespace test;

struct Counter {
  explicit Counter(int start) : count(start) {}

  std::atomic<int> count;
  int process = topology().process_of(my_pe());
};

PerProcess<Counter> in_a_global;

struct User : Branch<User> {
  void add(const PerProcess<Counter>& counter) const { ++counter->count; }
  int read(const PerProcess<Counter>& counter) const { return (*counter).count; }
  Task<bool> sees_own(PerProcess<Counter> counter) const {
    const int own = topology().process_of(my_pe());
    const auto process = [counter](int /*i*/ = 0) { return counter->process; };
    const int on_helper = co_await offload(process);
    co_return process() == own&& on_helper == own&& parallel_reduce(0, 9, op::max, process) == own;
  }
  bool sees_own_in_global() const { return in_a_global->process == topology().process_of(my_pe()); }
  Task<std::string> error(PerProcess<Counter> counter) const {
    co_return error_of([&] { counter.get(); });
  }
};

TEST_CASE("all of a process's PEs and threads reach one value, and other processes theirs") {
  everywhere([]() -> Task<> {
    const auto counter = co_await per_process<Counter>(10);
    const auto users = Group<User>::create();
    co_await users.call<&User::add>(counter);
    CHECK(co_await users.gather<&User::read>(counter) ==
          Ints(num_pes(), 10 + topology().pes_per_process()));
    CHECK(co_await users.reduce<&User::sees_own>(op::logical_and, counter));
    if (under_mpirun()) co_return;
    in_a_global = counter;
    CHECK(co_await users.reduce<&User::sees_own_in_global>(op::logical_and));
  });
}

TEST_CASE("a PerProcess that is empty, destroyed or of an earlier job says so") {
  everywhere(
      []() -> Task<> {
        CHECK(error_of([] { PerProcess<int>().get(); }) == Has{"this PerProcess is empty"});
        const auto counter = co_await per_process<Counter>(0);
        CHECK(counter->count == 0);
        co_await counter.destroy();
        CHECK(error_of([&] { counter.get(); }) == "this PerProcess has been destroyed");
        CHECK(co_await Group<User>::create()[last_pe()].call<&User::error>(counter) ==
              "this PerProcess has been destroyed");
      },
      7);
  if (under_mpirun()) return;
  succeed({{"+p2"}}, []() -> Task<> { in_a_global = co_await per_process<Counter>(0); });
  succeed({{"+p2"}}, []() -> Task<> {
    CHECK(error_of([] { in_a_global.get(); }) == "this PerProcess belongs to an earlier job");
    co_return;
  });
}

struct Ledger {
  void pup(auto& p) { p | total; }
  void inherit(Ledger& old, bool heir) { total += heir ? old.total : 0; }
  void after_restore() { restored = true; }

  std::mutex mutex;
  int total = 0;
  bool restored = false;
};

struct Clerk : Branch<Clerk> {
  Clerk() = default;
  explicit Clerk(PerProcess<Ledger> ledger) : ledger(ledger) {
    const std::lock_guard lock(ledger->mutex);
    ledger->total += my_pe() + 1;
  }
  int share() const { return my_pe() % topology().pes_per_process() == 0 ? ledger->total : 0; }
  void after_restore() const { REQUIRE(ledger->restored); }
  void inherit(Clerk& old, bool /*heir*/) { ledger = old.ledger; }
  void pup(auto& p) { p | ledger; }

  PerProcess<Ledger> ledger;
};

TEST_SUITE("alone") {
  TEST_CASE("a PerProcess is saved as a node group's branch is, and is back before the groups") {
    const std::string folder = scratch_folder();
    succeed({{"+p6", "+ppn=2", "+simulate=1"}}, [&]() -> Task<> {
      const auto clerks = Group<Clerk>::create(co_await per_process<Ledger>());
      co_await checkpoint(folder, clerks);
      co_await per_process<Counter>(0);
      CHECK(co_await error_awaiting(checkpoint(folder, clerks)) ==
            Has{"Counter", "cannot be saved, because its class has no pup"});
    });
    for (const Words& flags :
         {Words{"+p6", "+ppn=2", "+simulate=2"}, Words{"+p5", "+simulate=3"}, Words{"+p3"}}) {
      Setup setup{flags};
      setup.flags.push_back("+restart=" + folder);
      succeed(setup, []() -> Task<> {
        Group<Clerk> clerks;
        REQUIRE(co_await restore(clerks));
        CHECK(co_await clerks.reduce<&Clerk::share>(op::sum) == 21);
      });
    }
  }
}

}  // namespace
}  // namespace per_process_test
