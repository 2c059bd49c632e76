// Loops that keep nothing grow no memory, and ten times the work takes about ten times the steps.
#include <amulet/compose.hpp>
#include <amulet/external.hpp>
#include <amulet/process.hpp>

#include "amulet/runtime/api/settings.hpp"
#include "amulet/runtime/scheduler/pe.hpp"
#include "tests/runtime/api/checks.hpp"
#include "tests/scale/heap.hpp"

namespace growth_test {
namespace {

using namespace amulet;
using namespace std::chrono_literals;

struct Link : Element<Link> {
  void give(const Callback<int>& to) { contribute(op::sum, 1, to); }
  void take(int /*sum*/) const {}
  /// One element is alive at a time.
  void relay(int last) {
    if (my_index() == last) return;
    my_array().insert(my_index() + 1);
    my_array()[my_index() + 1].send<&Link::relay>(last);
    destroy();
  }
  void add(bool moves) {
    ++count;
    if (moves) migrate((my_pe() + 1) % num_pes());
  }
  int total() const { return count; }
  Task<> wait(int microseconds) {
    co_await when_any(box.receive(), sleep(std::chrono::microseconds(microseconds)));
  }
  Task<> wait_for(int tag) { co_await box.receive(Tag{tag}); }
  void pup(auto& p) { p | count; }

  Inbox<int> box;
  int count = 0;
};

/// `turn(first, end)` does those turns.
Task<> check_no_growth(std::string name, std::function<Task<>(int, int)> turns) {
  constexpr int kTurns = 10'000;
  co_await turns(0, kTurns);
  co_await quiescence();
  const std::int64_t before = heap::in_use();
  co_await turns(kTurns, 3 * kTurns);
  co_await quiescence();
  CHECK_MESSAGE(heap::in_use() - before < 2 * 2 * kTurns, name);
}

std::function<Task<>(int, int)> each_turn(std::function<Task<>()> turn) {
  return [turn = std::move(turn)](int first, int end) -> Task<> {
    for (int i = first; i < end; ++i) co_await turn();
  };
}

TEST_CASE("a loop that keeps nothing grows no memory") {
  test::succeed(test::simulated(4, 0), []() -> Task<> {
    const auto links = Array<Link>::create(4);
    const auto chain = Array<Link>::create_empty();
    const auto gone = Array<Link>::create(1);
    co_await when_all(gone.destroy(), chain.insert(0));
    co_await check_no_growth(
        "arrays", each_turn([]() -> Task<> { co_await Array<Link>::create(4).destroy(); }));
    co_await check_no_growth("shared values",
                             each_turn([]() -> Task<> { co_await (co_await share(1)).destroy(); }));
    co_await check_no_growth(
        "caches", each_turn([]() -> Task<> { co_await Cache<int, int>::create().destroy(); }));
    co_await check_no_growth(
        "scopes", each_turn([&] { return finish([&] { links.broadcast<&Link::take>(0); }); }));
    co_await check_no_growth("predicates",
                             each_turn([]() -> Task<> { co_await until([] { return true; }); }));
    co_await check_no_growth("promises", each_turn([]() -> Task<> {
                               Promise<int>().callback();
                               co_return;
                             }));
    co_await check_no_growth("dead callbacks", each_turn([&]() -> Task<> {
                               co_await links.call<&Link::give>(gone[0].callback<&Link::take>());
                             }));
    co_await check_no_growth("a chain of inserts", [&](int first, int end) -> Task<> {
      chain[first].send<&Link::relay>(end);
      co_return;
    });
  });
}

TEST_CASE("an abandoned Promise's callback still does nothing, and an awaited one still works") {
  test::succeed(test::simulated(1, 0), []() -> Task<> {
    const Callback<int> abandoned = Promise<int>().callback();
    std::optional<Promise<int>> kept(std::in_place);
    const Callback<int> awaited = kept->callback();
    const Future<int> result = kept->future();
    kept.reset();
    for (int i = 0; i < 2000; ++i) Promise<int>().callback();
    abandoned(1);
    awaited(2);
    CHECK(co_await result == 2);
    co_await quiescence();
  });
}

/// Counts the messages of a whole simulation, control messages too.
struct Counter final : detail::Extension, detail::Observer {
  explicit Counter(std::int64_t& count) : count(count) {}
  void equip(detail::Pe& pe) override { pe.scheduler.observe(*this, kMessages); }
  void sending(int /*pe*/, detail::Message& /*message*/) override { ++count; }

  std::int64_t& count;
};

std::int64_t messages_of(bool chaos, const test::Program& program) {
  std::int64_t count = 0;
  test::Setup setup = test::simulated(4, 0, chaos);
  setup.adjust = [&](detail::Settings& settings) {
    settings.extensions.push_back(std::make_unique<Counter>(count));
  };
  test::succeed(setup, program);
  return count;
}

TEST_CASE("a backlog does not follow each move of its element, bound to another or not") {
  for (const int kind : {0, 1, 2}) {
    const auto cost_of = [&](int count) {
      return messages_of(kind == 0, [&]() -> Task<> {
        const auto links = Array<Link>::create(1);
        if (kind == 2) co_await Array<Link>::create(with(BoundTo{links}), 1).ready();
        for (int i = 0; i < count; ++i) links[0].send<&Link::add>(kind != 0);
        co_await quiescence();
        CHECK(co_await links[0].call<&Link::total>() == count);
      });
    };
    CHECK_MESSAGE(cost_of(10'000) < 15 * cost_of(1000), "kind ", kind);
  }
}

TEST_CASE("a simulated sleep of a year takes few more messages than one of an hour") {
  const auto cost_of = [](std::chrono::hours length) {
    return messages_of(false, [=]() -> Task<> { co_await sleep(length); });
  };
  CHECK(cost_of(8760h) < 3 * cost_of(1h));
}

// These two time nothing, but if they were quadratic they would never end.

TEST_CASE("800,000 receives on one inbox time out, newest first") {
  test::succeed(test::simulated(1, 0), []() -> Task<> {
    const auto link = Array<Link>::create(1)[0];
    std::vector<Future<>> calls(800'000);
    int microseconds = 10'000'000;
    for (Future<>& call : calls) call = link.call<&Link::wait>(microseconds -= 2);
    co_await when_all(calls);
    CHECK(now() > 9s);
  });
}

TEST_CASE("a deadlock report of 80,000 waiters on a crowded inbox is short") {
  const test::Ending ending = test::run_job(test::simulated(1, 0), []() -> Task<> {
    const auto link = Array<Link>::create(1)[0];
    for (int i = 0; i < 80'000; ++i) {
      link.send<&Link::wait_for>(i);
      link.send<&Link::box>(Tag{i, 0}, 1);
    }
    co_await test::for_ever();
  });
  CHECK(ending.error == test::Has{"it holds 80000 messages, among them", "and 79801 more"});
}

}  // namespace
}  // namespace growth_test
