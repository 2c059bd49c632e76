// Tasks, futures, promises, timers, priorities and their combinators.
#include <memory>

#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;
using namespace std::chrono_literals;

struct Waiter : Element<Waiter> {
  void pup(auto& p) { p | order; }

  int twice(int number) const { return 2 * number; }
  void refuse(const std::string& why) const { throw std::runtime_error(why); }
  void note(int number) { order.push_back(number); }
  Ints noted() const { return order; }
  void answer(const Callback<int>& callback) const { callback(my_index()); }

  Task<int> whichever() {
    auto first = co_await when_any(numbers.receive(Tag{1}), numbers.receive(Tag{2}), sleep(1h));
    co_return first.index() == 0 ? std::get<0>(first) : std::get<1>(first);
  }
  Task<int> pair() {
    const auto [one, two] = co_await when_all(numbers.receive(Tag{1}), numbers.receive(Tag{2}));
    co_return 10 * one + two;
  }
  Task<> poll_until_noted() {
    while (order.empty()) co_await yield();
  }
  Task<> send_to_self() {
    self().send<&Waiter::note>(2);
    Promise<> promise;
    promise.set_value();
    co_await promise.future();
    order.push_back(1);
  }

  Inbox<int> numbers;
  Ints order;
};

Task<int> nap(Duration length, int number, Ints& woken) {
  co_await sleep(length);
  woken.push_back(number);
  co_return number;
}

Task<std::unique_ptr<int>> depth_of(int levels) {
  if (levels == 0) co_return std::make_unique<int>(0);
  auto below = co_await depth_of(levels - 1);
  ++*below;
  co_return below;
}

TEST_CASE("a task is lazy, runs once, and nests deeply and often without using up the stack" *
          doctest::test_suite("alone")) {
  succeed({{"+p1"}}, []() -> Task<> {
    Ints woken;
    static_cast<void>(nap(0s, 1, woken));
    Task<int> task = nap(0s, 2, woken);
    co_await sleep(1ms);
    CHECK(woken.empty());
    CHECK(co_await task == 2);
    CHECK(co_await error_awaiting(std::move(task)) == "a Task can be awaited only once");
    CHECK(*co_await depth_of(200'000) == 200'000);
    int total = 0;
    for (int i = 0; i < 200'000; ++i) total += *co_await depth_of(1);
    CHECK(total == 200'000);
  });
}

TEST_CASE("when_all gives every result in order, or the first error once all have ended") {
  everywhere([]() -> Task<> {
    const auto waiters = Array<Waiter>::create(6);
    Ints woken;
    const auto [called, slept, nothing] = co_await when_all(
        waiters[5].call<&Waiter::twice>(4), nap(10us, 7, woken), waiters.call<&Waiter::note>(0));
    CHECK(called == 8);
    CHECK(slept == 7);

    std::vector<Future<int>> futures;
    CHECK((co_await when_all(futures)).empty());
    for (int i = 0; i < 6; ++i) futures.push_back(waiters[5 - i].call<&Waiter::twice>(i));
    CHECK(co_await when_all(futures) == Ints{0, 2, 4, 6, 8, 10});

    CHECK(co_await error_awaiting(when_all(waiters[4].call<&Waiter::refuse>("first"),
                                           waiters[0].call<&Waiter::refuse>("second"),
                                           nap(100us, 8, woken))) == Has{"first"});
    CHECK(woken == Ints{7, 8});

    Future<int> both = waiters[3].call<&Waiter::pair>();
    waiters[3].send<&Waiter::numbers>(Tag{2}, 2);
    waiters[3].send<&Waiter::numbers>(Tag{1}, 1);
    CHECK(co_await both == 12);
  });
}

TEST_CASE("when_any takes one result and loses none of the others") {
  everywhere([]() -> Task<> {
    const auto waiters = Array<Waiter>::create(3);
    Promise<int> promise;
    Future<int> late = promise.future();
    CHECK(std::get<1>(co_await when_any(late, waiters[2].call<&Waiter::twice>(3))) == 6);
    CHECK((co_await when_any(late, sleep(10us))).index() == 1);
    waiters[2].send<&Waiter::answer>(promise.callback());
    CHECK(co_await late == 2);

    std::vector<Future<int>> futures;
    CHECK(error_of([&] { static_cast<void>(when_any(futures)); }) == Has{"an empty range"});
    for (int i = 0; i < 3; ++i) futures.push_back(waiters[i].call<&Waiter::whichever>());
    waiters[1].send<&Waiter::numbers>(Tag{2}, 20);
    waiters[1].send<&Waiter::numbers>(Tag{1}, 10);
    const auto [position, number] = co_await when_any(futures);
    CHECK(position == 1);
    CHECK(sorted({number, co_await waiters[1].call<&Waiter::whichever>()}) == Ints{10, 20});
  });
}

TEST_CASE("sleepers wake in order and never early, and an hour is modelled at once") {
  succeed(simulated(2, 0), []() -> Task<> {
    Ints woken;
    co_await when_all(nap(1h, 3, woken), nap(1ms, 1, woken), nap(-1s, 0, woken), nap(2s, 2, woken));
    CHECK(woken == Ints{0, 1, 2, 3});
    CHECK(now() >= 1h);
    CHECK((co_await when_any(sleep(std::chrono::hours::max()), sleep(0.5s))).index() == 1);
    CHECK((co_await when_any(sleep(0.5s), sleep(std::chrono::hours::min()))).index() == 1);
  });
  everywhere(
      []() -> Task<> {
        const Duration start = now();
        co_await sleep(3ms);
        CHECK(now() - start >= 3ms);
      },
      2);
}

TEST_CASE("a method that yields in a loop lets other messages in") {
  everywhere([]() -> Task<> {
    const auto waiters = Array<Waiter>::create(2);
    for (const int i : {0, 1}) {
      Future<> polling = waiters[i].call<&Waiter::poll_until_noted>();
      co_await sleep(20us);
      waiters[i].with(Priority{-i}).send<&Waiter::note>(1);
      co_await polling;
    }
  });
}

TEST_CASE("a send runs no user code, and a ready future does not suspend") {
  everywhere([]() -> Task<> {
    const auto waiters = Array<Waiter>::create(1);
    co_await waiters[0].call<&Waiter::send_to_self>();
    co_await quiescence();
    CHECK(co_await waiters[0].call<&Waiter::noted>() == Ints{1, 2});
  });
}

TEST_CASE("smaller priorities run first, and equal ones in the order they were sent" *
          doctest::test_suite("alone")) {
  for (const Setup& setup : {simulated(1, 0), simulated(3, 1)}) {
    succeed(setup, []() -> Task<> {
      const auto waiters = Array<Waiter>::create(1);
      co_await waiters.ready();
      const Ints priorities{5, 0, -1, INT32_MAX, 5, INT32_MIN, 0, -1, 1};
      for (int i = 0; const int priority : priorities) {
        waiters[0].with(Priority{priority}).send<&Waiter::note>(i++);
      }
      co_await quiescence();
      CHECK(waiters[0].local()->order == Ints{5, 2, 7, 1, 6, 8, 0, 4, 3});
    });
  }
}

TEST_CASE("a promise takes one value, and its future is awaited once") {
  succeed(simulated(2, 0), []() -> Task<> {
    Promise<int> promise;
    Future<int> future = promise.future();
    CHECK_FALSE(future.ready());
    promise.set_value(1);
    CHECK(error_of([&] { promise.set_value(2); }) == "a Promise was given a second value");
    CHECK(co_await future == 1);
    CHECK(co_await error_awaiting(std::move(future)) == "a Future can be awaited only once");
    CHECK(co_await error_awaiting(Future<>()) == Has{"this Future is empty"});
    CHECK(error_of([] { Callback<int>()(1); }) == Has{"empty"});
  });
  fails_with({"a Promise's callback was called after the Promise had its value"}, []() -> Task<> {
    Promise<int> promise;
    Array<Waiter>::create(2).broadcast<&Waiter::answer>(promise.callback());
    co_await for_ever();
  });
}

}  // namespace
