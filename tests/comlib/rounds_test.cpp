// Rounds: on_finish comes once, after the last delivery, whoever the sources are by then.
#include <array>
#include <cstdlib>
#include <map>
#include <set>

#include "amulet/runtime/api/job.hpp"
#include "tests/comlib/support.hpp"

namespace rounds_test {

using amulet::Array;
using amulet::Task;
namespace comlib = amulet::comlib;
namespace op = amulet::op;

constexpr int kSinks = 9;

struct Sink : amulet::Element<Sink> {
  void pup(auto& p) { p | got; }
  void block(int round, const std::string& from) {
    got[round].insert(from);
    if ((round + my_index()) % 4 == 0) migrate((amulet::my_pe() + 1) % amulet::num_pes());
  }
  std::vector<std::multiset<std::string>> of_round(int round) { return {got[round]}; }

  std::map<int, std::multiset<std::string>> got;
};

struct Source : amulet::Element<Source, std::string> {
  void pup(auto& /*p*/) {}
  void work(const Array<Sink>& sinks, int round) {
    if (my_index() == "all") {
      sinks.broadcast<&Sink::block>(round, my_index());
    } else if (my_index() == "some") {
      sinks.section(0, kSinks, 1).broadcast<&Sink::block>(round, my_index());
    } else {
      for (int i = 0; i < kSinks; ++i) sinks[i].send<&Sink::block>(round, my_index());
    }
    migrate((amulet::my_pe() + round + 1) % amulet::num_pes());
    self().send<&Source::finish>(sinks);
  }
  void finish(const Array<Sink>& sinks) const { sinks.end_round(); }
};

struct Judge : amulet::Chare<Judge> {
  void finished() { self().send<&Judge::bell>(amulet::Tag{rounds++}); }
  Task<> await_round(int round) { co_await bell.receive(amulet::Tag{round}); }
  int count() const { return rounds; }

  amulet::Inbox<> bell;
  int rounds = 0;
};

Task<> changing_sources() {
  const auto sinks = Array<Sink>::create(kSinks);
  const auto sources = Array<Source>::create_empty();
  const amulet::Proxy<Judge> judge = amulet::spawn<Judge>();
  const auto routed =
      sinks.via("x", comlib::EachToMany{.sources = sources,
                                        .destinations = sinks,
                                        .on_finish = judge.callback<&Judge::finished>()});
  std::multiset<std::string> names{"all", "some", "a", "b", "c"};
  co_await sources.insert_all(names);
  const auto check_round = [&](int round) -> Task<> {
    co_await judge.call<&Judge::await_round>(round);
    CHECK(co_await sinks.reduce<&Sink::of_round>(op::concat, round) == std::vector(kSinks, names));
  };
  sources.broadcast<&Source::work>(routed, 0);
  co_await check_round(0);

  co_await sources.insert(amulet::with(amulet::OnPe{amulet::num_pes() - 1}), "late");
  names.insert("late");
  names.erase("b");
  sources.section(names).broadcast<&Source::work>(routed, 1);
  co_await amulet::quiescence();
  CHECK(co_await judge.call<&Judge::count>() == 1);
  sources["b"].destroy();  // The only one that round 1 still waits for.
  co_await check_round(1);

  for (int round = 2; round < 5; ++round) sources.broadcast<&Source::work>(routed, round);
  co_await amulet::quiescence();
  CHECK(co_await judge.call<&Judge::count>() == 5);
  for (int round = 2; round < 5; ++round) co_await check_round(round);
}

TEST_CASE("rounds follow sources that move, join, die and run ahead") {
  test::under_every_strategy(changing_sources);
}

struct Trader : amulet::Element<Trader> {
  void pup(auto& p) { p | total; }
  void trade(const Array<Trader>& routed, int first, int end) {
    for (int i = first; i < end; ++i) routed[i].send<&Trader::add>(my_index() + 1);
    routed.end_round();
  }
  void add(int value) { total += value; }
  void add_one() { ++total; }
  std::vector<int> totals() const { return {total}; }

  int total = 0;
};

TEST_CASE("only listed sources are waited for, and PEs with no role are left out") {
  test::under_every_strategy([]() -> Task<> {
    const auto traders = Array<Trader>::create(20);
    const auto sellers = traders.section({0, 3, 7});
    const auto buyers = traders.section(12, 19, 1);
    amulet::Promise<> done;
    const auto routed = traders.via(
        "x", comlib::EachToMany{
                 .sources = sellers, .destinations = buyers, .on_finish = done.callback()});
    sellers.broadcast<&Trader::trade>(routed, 12, 19);
    co_await done.future();
    CHECK(co_await buyers.reduce<&Trader::totals>(op::concat) == std::vector(7, 1 + 4 + 8));
    CHECK_THROWS_AS(co_await traders[1].call<&Trader::trade>(routed, 0, 0), amulet::Error);
  });
}

Task<> buyers_are_inserted() {
  const auto sellers = Array<Trader>::create(3);
  const auto buyers = Array<Trader>::create_empty();
  const amulet::Proxy<Judge> judge = amulet::spawn<Judge>();
  const auto routed = buyers.via(
      "x", comlib::EachToMany{.sources = sellers, .on_finish = judge.callback<&Judge::finished>()});
  sellers.broadcast<&Trader::trade>(routed, 0, 2);
  for (const int index : {0, 1}) {
    co_await amulet::quiescence();
    CHECK(co_await judge.call<&Judge::count>() == 0);
    co_await buyers.insert(amulet::with(amulet::OnPe{amulet::num_pes() - 1}), index);
  }
  co_await amulet::quiescence();
  CHECK(co_await judge.call<&Judge::count>() == 1);
  CHECK(co_await buyers.reduce<&Trader::totals>(op::concat) == std::vector(2, 1 + 2 + 3));
}

TEST_CASE("a round waits for a message to an element that is yet to be inserted") {
  test::under_every_strategy(buyers_are_inserted);
  if (test::under_mpirun()) return;
  // On so fast a network, quiescence is found sooner than a late delivery is reported.
  test::Setup setup = test::simulated(2, 0);
  setup.adjust = [](amulet::detail::Settings& settings) {
    settings.machine.network.overhead = settings.machine.network.latency = amulet::Duration(1);
  };
  test::succeed(setup, buyers_are_inserted);
}

TEST_CASE("a half-ended round survives a checkpoint, onto another PE count and strategy") {
  if (test::under_mpirun()) return;
  const std::string folder = std::string(std::getenv("TEST_TMPDIR")) + "/half_a_round";
  const auto program = [&]() -> Task<> {
    std::pair<Array<Trader>, Array<Trader>> state;
    auto& [routed, tally] = state;
    if (!co_await amulet::restore(state)) {
      tally = Array<Trader>::create(1);
      routed = Array<Trader>::create(10).via(
          "x", comlib::EachToMany{.on_finish = tally[0].callback<&Trader::add_one>()});
      routed.broadcast<&Trader::trade>(routed, 0, 10);
      routed.section(3, 10, 1).broadcast<&Trader::trade>(routed, 0, 0);
      co_await amulet::checkpoint(folder, state);
    }
    routed.section({0, 1}).broadcast<&Trader::trade>(routed, 0, 0);
    co_await amulet::quiescence();
    CHECK(co_await tally[0].call<&Trader::totals>() == std::vector{1});
    routed[2].send<&Trader::trade>(routed, 0, 10);
    co_await amulet::quiescence();
    CHECK(co_await tally[0].call<&Trader::totals>() == std::vector{2});
    CHECK(co_await routed.reduce<&Trader::totals>(op::concat) == std::vector(10, 55 + 3));
  };
  test::succeed(test::simulated(4, 0), program);
  for (const int pes : {1, 4, 7}) {
    test::Setup setup = test::with_strategy(test::simulated(pes, pes), "streaming");
    setup.flags.insert(setup.flags.end(), {"+restart", folder});
    test::succeed(setup, program);
  }
}

struct Seller : amulet::Element<Seller> {
  void pup(auto& /*p*/) {}
  void sell(const Array<Trader>& routed, int buyer) const {
    if (my_index() == 0) routed[buyer].send<&Trader::add>(1);
    if (my_index() == 1) routed[buyer].call<&Trader::add>(10);
    if (my_index() == 2) routed.section({buyer + 1}).broadcast<&Trader::add>(100);
    if (my_index() == 3) routed.section({buyer + 1}).call<&Trader::add>(1000);
    routed.end_round();
  }
};

struct Market {
  Array<Seller> sellers;
  Array<Trader> buyers;
  Array<Trader> tally;
  int step = 0;
};

/// Round 0 has closed, and waits for buyers 0 and 1; round 1 has ended, and waits for 2 and 3. Each
/// run goes on to the end, and leaves in `folder` a checkpoint from just before `saved_step`.
Task<> buyers_come_late(const std::string& folder, int saved_step) {
  Market market;
  auto& [sellers, buyers, tally, step] = market;
  if (!co_await amulet::restore(market)) {
    sellers = Array<Seller>::create(4);
    tally = Array<Trader>::create(1);
    buyers = Array<Trader>::create_empty().via(
        "x",
        comlib::EachToMany{.sources = sellers, .on_finish = tally[0].callback<&Trader::add_one>()});
    for (const int buyer : {0, 2}) {
      sellers.broadcast<&Seller::sell>(buyers, buyer);
      co_await amulet::quiescence();
    }
  }
  for (; step < 4; ++step) {
    if (step == saved_step) co_await amulet::checkpoint(folder, market);
    co_await amulet::quiescence();
    CHECK(co_await tally[0].call<&Trader::totals>() == std::vector{step / 2});
    co_await buyers.insert(amulet::with(amulet::OnPe{step % amulet::num_pes()}), step);
  }
  co_await amulet::quiescence();
  CHECK(co_await tally[0].call<&Trader::totals>() == std::vector{2});
  for (int buyer = 0; buyer < 4; ++buyer) {
    CHECK(co_await buyers[buyer].call<&Trader::totals>() == std::vector{buyer % 2 ? 1100 : 11});
  }
}

TEST_CASE("rounds whose messages wait for an insertion survive checkpoint after checkpoint") {
  if (test::under_mpirun()) return;
  const std::string folder = std::string(std::getenv("TEST_TMPDIR")) + "/late_buyers";
  const std::vector<std::string> strategies = test::every_strategy();
  for (const std::uint64_t seed : test::seeds(strategies.size())) {
    for (int step = 0; step < 5; ++step) {
      const int pes = std::array{4, 1, 7, 2, 13, 3}[((seed + 1) * (step + 1) + seed / 6) % 6];
      test::Setup setup = test::with_strategy(test::simulated(pes, seed, seed % 2 == 1),
                                              strategies[(seed + step) % strategies.size()]);
      if (step != 0) setup.flags.insert(setup.flags.end(), {"+restart", folder});
      test::succeed(setup, [&] { return buyers_come_late(folder, step); });
    }
  }
}

struct Teller : amulet::Branch<Teller> {
  void pup(auto& /*p*/) {}
  void finish(const amulet::Group<Teller>& routed) const { routed.end_round(); }
};

TEST_CASE("a group that has half ended a round needs its old PE count") {
  if (test::under_mpirun()) return;
  const std::string folder = std::string(std::getenv("TEST_TMPDIR")) + "/half_a_group";
  const auto program = [&]() -> Task<> {
    amulet::Group<Teller> routed;
    if (co_await amulet::restore(routed)) co_return;
    routed = amulet::Group<Teller>::create().via("x", comlib::EachToMany{});
    routed[3].send<&Teller::finish>(routed);
    co_await amulet::checkpoint(folder, routed);
  };
  test::succeed(test::simulated(4, 0), program);
  test::succeed({{"+p4", "+simulate=0", "+restart", folder}}, program);
  const test::Ending ending = test::run_job({{"+p2", "+simulate=0", "+restart", folder}}, program);
  CHECK_MESSAGE(test::contains(ending.error, "a round of \"x\", so their group needs 4"),
                ending.error);
}

TEST_CASE("a source that never ends its round is named in the deadlock report") {
  if (test::under_mpirun()) return;
  const test::Ending ending = test::run_job(test::simulated(3, 0), []() -> Task<> {
    const auto traders = Array<Trader>::create(6);
    amulet::Promise<> done;
    const auto routed = traders.via("swap", comlib::EachToMany{.on_finish = done.callback()});
    traders.section(0, 5, 1).broadcast<&Trader::trade>(routed, 0, 6);
    co_await done.future();
  });
  CHECK(ending.code == 1);
  CHECK(
      test::contains(ending.error, "waits for end_round from rounds_test::Trader[5], in round 0"));
}

}  // namespace rounds_test
