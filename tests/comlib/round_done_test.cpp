// round_done, and the rounds that nobody waits for.
#include <array>
#include <atomic>
#include <cstdlib>

#include "tests/comlib/support.hpp"

namespace round_done_test {

using amulet::Array;
using amulet::Task;
namespace comlib = amulet::comlib;
namespace op = amulet::op;
using namespace std::chrono_literals;

constexpr int kMostRounds = 64;

struct Dealer : amulet::Element<Dealer> {
  /// Unlike a call, reading it gives a late message no time to catch up.
  static inline std::array<std::atomic<int>, kMostRounds> run_in_process{};

  void pup(auto& p) { p | got; }
  void card(int round) {
    ++run_in_process[round % kMostRounds];
    ++got;
    self().send<&Dealer::cards>(amulet::Tag{round});
  }
  void deal(const Array<Dealer>& routed, int round, int players) const {
    for (int i = 0; i < players; ++i) routed[i].send<&Dealer::card>(round);
    routed.end_round();
  }
  void deal_and_leave(const Array<Dealer>& routed, int round, int players) {
    deal(routed, round, players);
    migrate((amulet::my_pe() + round + my_index()) % amulet::num_pes());
  }
  Task<> await_done(Array<Dealer> routed, int round, int players) const {
    co_await routed.round_done();
    if (!test::under_mpirun()) CHECK(run_in_process[round] == players * players);
  }
  /// Each round waits for its own cards, as an application's would.
  Task<> play(Array<Dealer> routed, int first, int end, int players, bool awaits_done) {
    for (int round = first; round < end; ++round) {
      deal(routed, round, players);
      if (awaits_done) co_await await_done(routed, round, players);
      for (int i = 0; i < players; ++i) co_await cards.receive(amulet::Tag{round});
    }
  }
  int count() const { return got; }

  amulet::Inbox<> cards;
  int got = 0;
};

Array<Dealer> with_rounds(const Array<Dealer>& dealers) {
  for (std::atomic<int>& count : Dealer::run_in_process) count = 0;
  return dealers.via("x", comlib::EachToMany{});
}

TEST_CASE(
    "round_done is ready only when the whole round has run, whoever waits and however often") {
  test::under_every_strategy([]() -> Task<> {
    constexpr int kPlayers = 6;
    const auto dealers = Array<Dealer>::create(kPlayers);
    const auto routed = with_rounds(dealers);
    co_await dealers.call<&Dealer::play>(routed, 0, 4, kPlayers, true);
    co_await dealers.call<&Dealer::play>(routed, 4, 13, kPlayers, false);
    co_await dealers[kPlayers - 1].call<&Dealer::await_done>(routed, 12, kPlayers);
    // A source asks from another PE than the one where it ended the round.
    for (int round = 13; round < 17; ++round) {
      co_await dealers[round % kPlayers].call<&Dealer::deal_and_leave>(routed, round, kPlayers);
      auto waited = dealers[round % kPlayers].call<&Dealer::await_done>(routed, round, kPlayers);
      for (int i = 1; i < kPlayers; ++i) {
        dealers[(round + i) % kPlayers].send<&Dealer::deal_and_leave>(routed, round, kPlayers);
      }
      co_await waited;
    }
    CHECK(co_await dealers.gather<&Dealer::count>() == std::vector(kPlayers, 17 * kPlayers));
  });
}

TEST_CASE("a source that joins after rounds that nobody waited for is in the next one") {
  test::under_every_strategy([]() -> Task<> {
    const auto dealers = Array<Dealer>::create(3);
    const auto routed = with_rounds(dealers);
    co_await dealers.call<&Dealer::play>(routed, 0, 5, 3, false);
    co_await dealers[2].destroy();
    co_await dealers.call<&Dealer::play>(routed, 5, 9, 2, false);
    co_await amulet::quiescence();
    co_await dealers.insert(2);
    co_await dealers.call<&Dealer::play>(routed, 9, 11, 3, true);
    CHECK(co_await dealers.gather<&Dealer::count>() == std::vector{29, 29, 6});
  });
}

struct Clerk : amulet::Branch<Clerk> {
  void pup(auto& /*p*/) {}
  std::uint64_t notes() const { return test::figures_of("x").notes; }
  void end(const amulet::Group<Clerk>& routed) const { routed.end_round(); }
  Task<> end_and_wait(amulet::Group<Clerk> routed) const {
    routed.end_round();
    co_await routed.round_done();
  }
};

/// The notes that `rounds` more cost, after a few.
std::uint64_t notes_for(const std::string& strategy, int players, int rounds, bool awaits_done) {
  std::uint64_t notes = 0;
  test::Setup setup = test::with_strategy({{"+p16", "+ppn=4", "+simulate=1"}}, strategy);
  test::succeed(setup, [&]() -> Task<> {
    const auto clerks = amulet::Group<Clerk>::create();
    const auto dealers = Array<Dealer>::create(players);
    const auto routed = with_rounds(dealers);
    co_await dealers.call<&Dealer::play>(routed, 0, 4, players, awaits_done);
    co_await amulet::quiescence();
    const std::uint64_t before = co_await clerks.reduce<&Clerk::notes>(op::sum);
    const amulet::Duration start = amulet::now();
    co_await dealers.call<&Dealer::play>(routed, 4, 4 + rounds, players, awaits_done);
    // Modelled time: no round has waited for a timer.
    CHECK(amulet::now() - start < 1ms * rounds / 4);
    co_await amulet::quiescence();
    notes = co_await clerks.reduce<&Clerk::notes>(op::sum) - before;
  });
  return notes;
}

TEST_CASE("a round that nobody waits for sends no notes, though some PEs have no source") {
  if (test::under_mpirun()) return;
  std::vector<std::string> strategies{"none", "tree", "streaming"};
  for (const std::string& router : comlib::router_names()) {
    strategies.push_back("each_to_many:router=" + router);
  }
  for (const std::string& strategy : strategies) {
    for (const int players : {1, 5, 32}) CHECK(notes_for(strategy, players, 20, false) == 0);
  }
}

TEST_CASE("a staged exchange closes its own round, so waiting for it takes one wave") {
  if (test::under_mpirun()) return;
  constexpr int kRounds = 20;
  CHECK(notes_for("each_to_many:router=mesh2d", 16, kRounds, true) == kRounds * 2 * 15);
  CHECK(notes_for("each_to_many:router=staggered", 16, kRounds, true) >= kRounds * 4 * 15);
}

TEST_CASE("a group's rounds that nobody waited for do not tie a checkpoint to its PE count") {
  if (test::under_mpirun()) return;
  const std::string folder = std::string(std::getenv("TEST_TMPDIR")) + "/silent_rounds";
  int runs_that_ended = 0;
  const auto program = [&]() -> Task<> {
    amulet::Group<Clerk> routed;
    if (!co_await amulet::restore(routed)) {
      routed = amulet::Group<Clerk>::create().via("x", comlib::EachToMany{});
      for (int round = 0; round < 9; ++round) co_await routed.call<&Clerk::end>(routed);
      co_await amulet::checkpoint(folder, routed);
    }
    co_await routed.call<&Clerk::end_and_wait>(routed);
    ++runs_that_ended;
  };
  for (const char* strategy : {"each_to_many", "each_to_many:router=hypercube", "auto"}) {
    test::succeed(test::with_strategy(test::simulated(5, 0), strategy), program);
    test::succeed(test::with_strategy({{"+p3", "+simulate=0", "+restart", folder}}, strategy),
                  program);
  }
  CHECK(runs_that_ended == 6);
}

TEST_CASE("round_done needs rounds and a source") {
  test::everywhere(
      []() -> Task<> {
        const auto dealers = Array<Dealer>::create(2);
        CHECK_THROWS_WITH(dealers.round_done(), doctest::Contains("a proxy that came from via"));
        CHECK_THROWS_WITH(dealers.via("tree", comlib::Tree{}).round_done(),
                          doctest::Contains("\"tree\" was given none"));
        CHECK_THROWS_WITH(with_rounds(dealers).round_done(),
                          doctest::Contains("round_done was called from outside the sources"));
        // A source that has ended no round has nothing to wait for.
        co_await dealers[1].call<&Dealer::await_done>(with_rounds(dealers), 0, 0);
      },
      2);
}

TEST_CASE("a source that stops after rounds that nobody waited for is named in the report") {
  if (test::under_mpirun()) return;
  const test::Ending ending = test::run_job(test::simulated(3, 0), []() -> Task<> {
    const auto dealers = Array<Dealer>::create(3);
    const auto routed = with_rounds(dealers);
    co_await dealers.call<&Dealer::play>(routed, 0, 4, 3, false);
    co_await dealers.section({0, 1}).call<&Dealer::play>(routed, 4, 5, 3, false);
  });
  CHECK_MESSAGE(
      test::contains(ending.error, "end_round from round_done_test::Dealer[2], in round 4"),
      ending.error);
}

}  // namespace round_done_test
