// How a job ends badly: what an error and a deadlock report say.
#include <thread>

#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;
using namespace std::chrono_literals;

struct Faulty : Element<Faulty> {
  Faulty() = default;
  explicit Faulty(int culprit) {
    if (my_index() == culprit) throw std::runtime_error("stillborn");
  }
  void pup(auto& /*p*/) {}

  int fail(int culprit) const {
    if (my_index() == culprit) throw std::runtime_error("out of cheese");
    return 1;
  }
  Task<int> fail_later(int culprit) const {
    co_await yield();
    co_return fail(culprit);
  }
  Task<int> relay(int culprit) const {
    co_return co_await my_array()[culprit].call<&Faulty::fail>(culprit);
  }
  Task<> fail_before_barrier(int culprit) {
    fail(culprit);
    co_await allreduce();
  }
  Task<int> fail_or_wait(int culprit) const {
    const int one = fail(culprit);
    co_await for_ever();
    co_return one;
  }
  void throw_a_number() const { throw 7; }
};

TEST_CASE("an exception in a call or a reduce reaches the awaiter, and the job goes on") {
  everywhere([]() -> Task<> {
    const auto all = Array<Faulty>::create(6);
    const Has plain{"Faulty[4] on PE ", " threw in Faulty::fail: out of cheese"};
    const Has later{"Faulty[4] on PE ", " threw in Faulty::fail_later: out of cheese"};
    CHECK(co_await error_awaiting(all[4].call<&Faulty::fail>(4)) == plain);
    CHECK(co_await error_awaiting(all[4].call<&Faulty::fail_later>(4)) == later);
    CHECK(co_await error_awaiting(all[1].call<&Faulty::relay>(4)) == plain);
    CHECK(co_await error_awaiting(all.call<&Faulty::fail>(4)) == plain);
    CHECK(co_await error_awaiting(all.reduce<&Faulty::fail>(op::sum, 4)) == plain);
    CHECK(co_await error_awaiting(all.reduce<&Faulty::fail_later>(op::sum, 4)) == later);
    CHECK(co_await error_awaiting(all.section({0, 4}).reduce<&Faulty::fail>(op::sum, 4)) == plain);
    CHECK(co_await error_awaiting(all[0].call<&Faulty::throw_a_number>()) ==
          Has{"no std::exception"});
    CHECK(co_await all.reduce<&Faulty::fail_later>(op::sum, -1) == 6);

    const auto sparse = Array<Faulty>::create_empty();
    CHECK(co_await error_awaiting(sparse.insert(3, 3)) ==
          "the constructor of Faulty[3] threw: stillborn");
    co_await sparse.insert(3, -1);
    CHECK(co_await sparse.reduce<&Faulty::fail>(op::sum, -1) == 1);
  });
}

TEST_CASE("an exception reaches the awaiter although the other members wait for the thrower") {
  everywhere([]() -> Task<> {
    const auto all = Array<Faulty>::create(6);
    const Has error{"Faulty[4] on PE ", "out of cheese"};
    CHECK(co_await error_awaiting(all.call<&Faulty::fail_before_barrier>(4)) == error);
    CHECK(co_await error_awaiting(all.reduce<&Faulty::fail_or_wait>(op::sum, 4)) == error);
    CHECK(co_await error_awaiting(all.section({3, 4, 5}).call<&Faulty::fail_or_wait>(4)) == error);
    co_await all[4].call<&Faulty::fail_before_barrier>(-1);
    co_await quiescence();
  });
  fails_with({"nothing awaited call<Faulty::fail_or_wait>", "out of cheese"}, []() -> Task<> {
    Array<Faulty>::create(6).call<&Faulty::fail_or_wait>(4);
    co_await quiescence();
  });
}

TEST_CASE("any other exception ends the job, naming PE, object, method and message") {
  fails_with({"error on PE ", ", Faulty[5], in Faulty::fail: out of cheese"}, []() -> Task<> {
    Array<Faulty>::create(6)[5].send<&Faulty::fail>(5);
    co_await for_ever();
  });
  fails_with({"error on PE ", ", Faulty[5], in Faulty::fail_later: out of cheese"}, []() -> Task<> {
    Array<Faulty>::create(6).broadcast<&Faulty::fail_later>(5);
    co_await for_ever();
  });
  fails_with({"error on PE ", "the constructor of Faulty[5] threw: stillborn"},
             []() -> Task<> { co_await Array<Faulty>::create(6, 5).ready(); });
  fails_with({"error on PE 0, in main: Faulty[5] on PE ", "out of cheese"},
             []() -> Task<> { co_await Array<Faulty>::create(6)[5].call<&Faulty::fail>(5); });
  fails_with({"nothing awaited call<Faulty::fail>, which failed: Faulty[5]"}, []() -> Task<> {
    Array<Faulty>::create(6)[5].call<&Faulty::fail>(5);
    co_await for_ever();
  });
}

struct Stuck : Element<Stuck, Index<2>> {
  void pup(auto& /*p*/) {}
  bool is_odd_one() const { return my_index() == Index<2>{3, 5}; }

  Task<int> advance() {
    self().send<&Stuck::halo>(Tag{is_odd_one() ? 18 : 17}, 1);
    co_return co_await halo.receive(Tag{17});
  }
  Task<> meet() {
    if (!is_odd_one()) co_await allreduce(op::sum, 1);
  }
  void report(const Callback<int>& total) {
    if (!is_odd_one()) contribute(op::sum, 1, total);
  }
  void block(Duration length) const { std::this_thread::sleep_for(length); }
  Task<> doze() const { co_await sleep(250ms); }

  Inbox<int> halo;
};

constexpr const char* kDeadlock =
    "deadlock: nothing is left to run, and the program has not ended.";

TEST_CASE("a deadlock report names the element that waits on the wrong tag") {
  fails_with(
      {kDeadlock,
       "\n  main         waits for reduce<Stuck::advance>; 63 of 64 members have answered",
       "\n  Stuck[3,5]   on PE ", " waits for halo, tag 17; it holds 1 message with tag 18"},
      []() -> Task<> { co_await Array<Stuck>::create({8, 8}).reduce<&Stuck::advance>(op::sum); });
}

TEST_CASE("a deadlock report names the element that never contributes, among many that wait") {
  const Has report{kDeadlock, "Stuck[3,5]", "has not contributed to round"};
  for (const std::uint64_t seed : seeds(5)) {
    const Ending ending = run_job(simulated(1 + 3 * (seed % 5), seed), []() -> Task<> {
      Promise<int> total;
      Array<Stuck>::create({4, 6}).broadcast<&Stuck::report>(total.callback());
      co_await total.future();
    });
    CHECK(ending.error == report);
    CHECK(ending.error == Has{"main         waits for a Promise"});
  }
  fails_with({"Stuck[3,5]", "has not contributed to round", "waits for allreduce"},
             []() -> Task<> { co_await Array<Stuck>::create({30, 30}).call<&Stuck::meet>(); });
}

TEST_CASE("a deadlock report lists undelivered and unreceived messages" *
          doctest::test_suite("alone")) {
  const auto report_of = [](const Program& program) {
    return run_job(simulated(3, 0), program).error;
  };
  CHECK(report_of([]() -> Task<> {
          co_await Array<Faulty>::create_empty()[42].call<&Faulty::fail>(0);
        }) == Has{kDeadlock, "main         waits for call<Faulty::fail>",
                  "Faulty[42]   does not exist; undelivered: 1 message for Faulty::fail"});
  CHECK(report_of([]() -> Task<> {
          Array<Stuck>::create({2, 2})[{1, 1}].send<&Stuck::halo>(Tag{4, 2}, 0);
          co_await for_ever();
        }) ==
        Has{"Stuck[1,1]", "has not received from halo, which holds 1 message with tag (4, 2)"});
  CHECK(report_of([]() -> Task<> {
          const auto gone = Array<Faulty>::create(3);
          co_await gone.destroy();
          gone[2].send<&Faulty::fail>(0);
          co_await for_ever();
        }) == Has{"undelivered: 1 message for Faulty::fail, to an array that has been destroyed"});
}

TEST_CASE("a method that keeps its PE for ten seconds, or a sleeper, raises no alarm") {
  succeed(setups(0, false).at(1), []() -> Task<> {
    const auto far = Array<Stuck>::create(with(OnPe{last_pe()}), {1, 1})[{0, 0}];
    co_await far.call<&Stuck::block>(under_mpirun() ? 500ms : 10s);
    co_await far.call<&Stuck::doze>();
  });
}

}  // namespace
