// `finish`: what it waits for, what it does not, its errors, and what it costs.
#include <malloc.h>

#include <amulet/compose.hpp>

#include "amulet/runtime/scheduler/pe.hpp"
#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;
using namespace std::chrono_literals;

/// Counts what has happened. Messages to it are the leaves of the work under test.
struct Counter : Element<Counter> {
  Counter() = default;
  explicit Counter(const Proxy<Counter>& witness) {
    if (my_index() % 3 == 1) throw std::runtime_error("a bad index");
    witness.send<&Counter::add>(1);
  }

  void add(int amount) { count += amount; }
  int get() const { return count; }
  void spread(int depth) {
    ++count;
    if (depth % 3 == 0) migrate((my_pe() + 1) % num_pes());
    for (int i = 1; i <= 2 && depth > 0; ++i) {
      my_array()[((2 * my_index()) + i) % 7]
          .with(Priority{i - 1})
          .send<&Counter::spread>(depth - 1);
    }
  }
  Task<> add_later() {
    co_await amulet::sleep(300us);
    self().send<&Counter::add>(1);
  }
  void give(const Callback<int>& to) { contribute(op::sum, 1, to); }
  void send_round(const Array<Counter>& to) const {
    for (int i = 0; i < to.shape(); ++i) to[i].send<&Counter::add>(1);
    to.end_round();
  }
  void add_thousand() { add(1000); }
  Task<> agree() { add(co_await allreduce(op::sum, 1)); }
  Task<> add_mail() { self().send<&Counter::add>(co_await mail.receive()); }
  void fail(const std::string& why) {
    self().send<&Counter::add_later>();
    throw std::runtime_error(why);
  }
  Task<> fail_later() {
    co_await yield();
    throw std::runtime_error("late");
  }
  Task<int> run_own_scope(int depth) {
    const auto others = Array<Counter>::create(7);
    co_await finish([&] { others[0].send<&Counter::spread>(depth); });
    co_return co_await others.reduce<&Counter::get>(op::sum);
  }
  void pup(auto& p) { p | count; }

  Inbox<int> mail;
  int count = 0;
};
using Counters = Array<Counter>;

struct Twig : Chare<Twig> {
  Twig(const Proxy<Counter>& witness, int depth) {
    for (int i = 0; i < 2 && depth > 0; ++i) spawn<Twig>(witness, depth - 1);
    witness.send<&Counter::add>(1);
    destroy();
  }
};

struct Spinner : Branch<Spinner> {
  Spinner() { spin(); }
  void spin() const { self().with(Priority{1}).send<&Spinner::spin>(); }
};

/// With an urgent priority, so that it overtakes whatever a scope has wrongly left behind.
Future<int> total_of(const Counters& counters) {
  return counters.with(Priority{-9}).reduce<&Counter::get>(op::sum);
}

TEST_CASE("finish waits for a tree of messages whose objects move, under every strategy") {
  everywhere([]() -> Task<> {
    const auto counters = Counters::create(7);
    int expected = 0;
    for (const Counters& by :
         {counters, counters.via("s", comlib::Streaming{.router = comlib::Router::mesh2d}),
          counters.via("t", comlib::Tree{2}), counters.via("p", comlib::Pipeline{}),
          counters.via("e", comlib::EachToMany{}), counters.via("r", comlib::Ring{}),
          counters.via("a", comlib::Auto{})}) {
      co_await finish([&] {
        by[3].send<&Counter::spread>(5);
        by.broadcast<&Counter::spread>(1);
        by.section({1, 2, 6}).broadcast<&Counter::add_later>();
      });
      CHECK(co_await total_of(counters) == (expected += 63 + 21 + 3));
    }
  });
}

TEST_CASE("finish waits for collectives, inserts, creations and chares") {
  everywhere([]() -> Task<> {
    const auto counters = Counters::create(5);
    const auto sparse = Counters::create_empty();
    co_await finish([&] {
      counters.broadcast<&Counter::give>(counters[4].callback<&Counter::add>());
      counters.broadcast<&Counter::give>(counters.callback<&Counter::add>());
      counters.broadcast<&Counter::agree>();
      sparse.insert_all({0, 2, 3}, counters[1]);
      Counters::create(1, counters[2]);
      spawn<Twig>(counters[0], 4);
    });
    CHECK(co_await total_of(counters) == 5 + 25 + 25 + 3 + 1 + 31);
    co_await finish([&] { sparse[2].destroy(); });
    co_await sparse.insert(2);
  });
}

TEST_CASE("finish waits for a strategy's rounds, and for their callback") {
  everywhere([]() -> Task<> {
    const auto counters = Counters::create(6);
    const auto in_rounds = counters.via(
        "r", comlib::EachToMany{.on_finish = counters[5].callback<&Counter::add_thousand>()});
    co_await finish([&] {
      for (int round = 0; round < 3; ++round) counters.broadcast<&Counter::send_round>(in_rounds);
    });
    CHECK(co_await total_of(counters) == 3 * 1036);
  });
}

TEST_CASE("finish waits for shared values, balancing and quiescence that are awaited in it") {
  everywhere(
      []() -> Task<> {
        const auto counters = Counters::create(7);
        const int sum = co_await finish([&]() -> Task<int> {
          const Shared<int> shared = co_await share(5);
          counters[0].send<&Counter::spread>(2);
          co_await balance(balancer::random);
          co_await quiescence();
          co_return *shared + co_await total_of(counters);
        });
        CHECK(sum == 12);
      },
      7);
}

TEST_CASE("finish ends beside work that never idles, and gives its body's result") {
  everywhere(
      []() -> Task<> {
        co_await Group<Spinner>::create().ready();
        const auto counters = Counters::create(7);
        const auto streaming = counters.via("s", comlib::Streaming{});
        const auto result = co_await finish([&]() -> Task<std::unique_ptr<int>> {
          streaming[6].send<&Counter::spread>(3);
          co_return std::make_unique<int>(co_await counters[5].call<&Counter::run_own_scope>(2));
        });
        CHECK(*result == 7);
        CHECK(co_await total_of(counters) == 15);
      },
      12);
}

TEST_CASE("a message for an inbox is done once stored, and a coroutine keeps its own scope") {
  everywhere([]() -> Task<> {
    const auto counters = Counters::create(2);
    co_await finish([&] { counters[0].send<&Counter::mail>(Tag{}, 5); });
    bool receiver_has_ended = false;
    const auto receiver = [&]() -> Task<> {
      co_await finish([&] { counters.broadcast<&Counter::add_mail>(); });
      receiver_has_ended = true;
    };
    const auto waker = [&]() -> Task<> {
      co_await amulet::sleep(1ms);
      CHECK_FALSE(receiver_has_ended);
      co_await finish([&] { counters[1].send<&Counter::mail>(Tag{}, 7); });
    };
    co_await when_all(receiver(), waker());
    CHECK(co_await total_of(counters) == 12);
  });
}

TEST_CASE("scopes overlap, and a round that two have joined holds both") {
  everywhere([]() -> Task<> {
    const auto counters = Counters::create(2);
    const auto join = [&](int index) -> Task<> {
      co_await finish(
          [&] { counters[index].send<&Counter::give>(counters.callback<&Counter::add>()); });
      CHECK(co_await total_of(counters) == 4);
    };
    co_await when_all(join(0), join(1));
    for (const int each : co_await counters.gather<&Counter::run_own_scope>(3)) CHECK(each == 15);
  });
}

TEST_CASE("the first uncaught exception reaches the awaiter, after the rest has ended") {
  everywhere([]() -> Task<> {
    const auto counters = Counters::create(4);
    const auto error_in = [](std::function<void()> body) {
      return error_awaiting(finish(std::move(body)));
    };
    CHECK(co_await error_in([&] { counters[3].send<&Counter::fail>("no luck"); }) ==
          Has("Counter[3]", "Counter::fail", "no luck"));
    CHECK(co_await total_of(counters) == 1);
    CHECK(co_await error_in([&] { counters.broadcast<&Counter::fail>("all"); }) == Has("all"));
    CHECK(co_await total_of(counters) == 5);
    CHECK(co_await error_in([&] { counters[2].send<&Counter::fail_later>(); }) == Has("late"));
    CHECK(co_await error_in([&] { counters[1].call<&Counter::fail_later>(); }) == Has("late"));
    CHECK(co_await error_in([&] { counters.call<&Counter::fail_later>(); }) == Has("late"));
    CHECK(co_await error_in([&] { counters.section({0, 3}).call<&Counter::fail_later>(); }) ==
          Has("late"));
    CHECK(co_await error_in([&] { counters.insert(0); }) == Has("it exists"));
    CHECK(co_await error_in([&] { Counters::create(6, counters[0]); }) == Has("a bad index"));
    CHECK(co_await total_of(counters) == 9);
    CHECK(co_await error_in([] { throw std::runtime_error("at once"); }) == Has("at once"));
    const auto nested = [&]() -> Task<> {
      co_await finish([&] { counters[0].send<&Counter::fail_later>(); });
    };
    CHECK(co_await error_awaiting(finish(nested)) == Has("late"));
  });
}

TEST_CASE("a scope ends when its messages are refused by a destroyed array") {
  everywhere([]() -> Task<> {
    const auto counters = Counters::create(4);
    const auto refusal = co_await error_awaiting(finish([&]() -> Task<> {
      co_await counters.destroy();
      co_await when_all(error_awaiting(counters[3].call<&Counter::get>()),
                        error_awaiting(counters.call<&Counter::get>()),
                        error_awaiting(counters.section({1, 3}).call<&Counter::get>()));
      counters.insert(2);
    }));
    CHECK(refusal == Has("has been destroyed"));
  });
}

TEST_CASE("the deadlock report names a scope, and what is left of it") {
  test::fails_with(Has("waits for finish (scope 0.1, at ", "finish_test.cpp:", "1 waiter",
                       "1 message", "Counter[1]", "in scope 0.1 waits for"),
                   []() -> Task<> {
                     const auto counters = Counters::create_empty();
                     co_await counters.insert(1);
                     co_await finish([&] {
                       counters[1].send<&Counter::add_mail>();
                       counters[2].send<&Counter::add>(1);
                     });
                   });
}

struct Meter : Branch<Meter> {
  void hit() {}
  Task<> flood(int to, int count) const {
    for (int i = 0; i < count; ++i) {
      my_array()[to].send<&Meter::hit>();
      if (i % 100 == 0) co_await yield();
    }
  }
  std::uint64_t sent() const { return amulet::detail::this_pe().outbox.traffic().sent; }
};

TEST_SUITE("alone") {
  TEST_CASE("a scope sends few messages of its own, and only from the PEs that it reaches") {
    for (const std::uint64_t seed : seeds(8)) {
      succeed(simulated(16, seed), []() -> Task<> {
        constexpr int kCount = 20'000;
        const auto meters = Group<Meter>::create();
        const auto sent = [&]() -> Task<std::vector<std::uint64_t>> {
          co_await quiescence();
          std::vector<std::uint64_t> all;
          for (int pe = 0; pe < num_pes(); ++pe)
            all.push_back(co_await meters[pe].call<&Meter::sent>());
          co_return all;
        };
        const auto before = co_await sent();
        co_await finish([&] { meters[5].send<&Meter::flood>(9, kCount); });
        const auto after = co_await sent();
        for (int pe = 1; pe < num_pes(); ++pe) {
          const std::uint64_t extra = after[pe] - before[pe] - 1;  // Less its last answer.
          if (pe == 5) CHECK(extra <= kCount + (kCount / 100) + 16);
          if (pe == 9) CHECK(extra <= 16);
          if (pe != 5 && pe != 9) CHECK(extra == 0);
        }
      });
    }
  }

  TEST_CASE("scopes in a row grow no memory") {
    succeed(simulated(3, 0), []() -> Task<> {
      const auto meters = Group<Meter>::create();
      std::size_t settled = 0;
      for (int i = 0; i < 6000; ++i) {
        if (i == 1000) settled = mallinfo2().uordblks;
        co_await finish([&] { meters[i % 3].send<&Meter::hit>(); });
      }
      CHECK(mallinfo2().uordblks <= settled + 16'384);
    });
  }

  TEST_CASE("a checkpoint inside a scope is an error that names the scope") {
    succeed(simulated(2, 0), []() -> Task<> {
      const std::string folder = scratch_folder();
      const int state = 0;
      CHECK(co_await error_awaiting(finish([&] { return checkpoint(folder, state); })) ==
            Has("cannot checkpoint", "finish (scope 0.1"));
    });
  }
}

}  // namespace
