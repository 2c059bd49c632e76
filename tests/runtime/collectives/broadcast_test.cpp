// Broadcasts, multicasts and messages reach each element once, wherever it has gone.
#include <set>

#include "tests/runtime/collectives/probe.hpp"

namespace probes {
namespace {

TEST_CASE("each element sees 1,000 unawaited broadcasts once and in order while it migrates") {
  everywhere(
      []() -> Task<> {
        const auto probes = Probes::create(5);
        for (const int number : up_to(1000)) probes.broadcast<&Probe::note_and_wander>(number);
        const Logs logs = co_await logs_of(probes);
        CHECK(logs.size() == 5);
        for (const auto& [index, seen] : logs) CHECK(seen == up_to(1000));
      },
      7);
}

class Crier : public Element<Crier> {
 public:
  void pup(auto& /*p*/) {}
  /// Its 30 broadcasts are numbered from 100 times its index, and each leaves from a new PE.
  void cry(Probes probes, int count) {
    probes.with(Priority{(count % 3) - 1}).broadcast<&Probe::note>((100 * my_index()) + count);
    migrate((my_pe() + 1) % num_pes());
    if (count < 29) self().send<&Crier::cry>(probes, count + 1);
  }
};

TEST_CASE("all members see one order, which keeps that of each sender as it migrates") {
  everywhere([]() -> Task<> {
    const auto probes = Probes::create(4);
    Array<Crier>::create(3).broadcast<&Crier::cry>(probes, 0);
    co_await quiescence();
    Logs logs = co_await logs_of(probes);
    for (const int index : up_to(4)) CHECK(logs[index] == logs[0]);
    Logs by_sender;
    for (const int number : logs[0]) by_sender[number / 100].push_back(number % 100);
    CHECK(by_sender == Logs{{0, up_to(30)}, {1, up_to(30)}, {2, up_to(30)}});
  });
}

class Mailer : public Branch<Mailer> {
 public:
  void write_to(Probes probes, const Ints& indices, int base) const {
    for (const int index : indices) probes[index].send<&Probe::note_and_wander>(base + my_pe());
  }
};

Task<> write_to_wanderers() {
  const auto probes = Probes::create(with(OnPe{last_pe()}), 40);
  const auto mailers = Group<Mailer>::create();
  for (const int index : up_to(40)) probes[index].send<&Probe::move_to>(index % num_pes());
  for (const int turn : up_to(4)) {
    co_await mailers.call<&Mailer::write_to>(probes, up_to(40), turn * num_pes());
  }
  co_await quiescence();
  Logs logs = co_await logs_of(probes);
  for (const int index : up_to(40)) CHECK(sorted(logs[index]) == up_to(4 * num_pes()));
}

TEST_CASE("every message arrives with a tiny location cache and most elements away from home") {
  for (test::Setup setup : test::setups(14)) {
    setup.flags.emplace_back("+location-cache=2");
    test::succeed(setup, write_to_wanderers);
  }
}

TEST_CASE("an index is inserted, written to, moved, destroyed, inserted elsewhere and written to") {
  everywhere([]() -> Task<> {
    const auto probes = Probes::create_empty();
    const auto mailers = Group<Mailer>::create();
    for (const int life : up_to(4)) {
      const int base = 100 * life;
      const int birthplace = life % num_pes();
      // Half of the messages leave while there is no element, by stale locations.
      co_await mailers.call<&Mailer::write_to>(probes, Ints{7}, base);
      co_await probes.insert(with(OnPe{birthplace}), 7);
      co_await probes[7].call<&Probe::move_to>(last_pe() - birthplace);
      co_await mailers.call<&Mailer::write_to>(probes, Ints{7}, base + num_pes());
      co_await quiescence();
      Logs logs = co_await logs_of(probes);
      CHECK(sorted(logs[7]) == up_to(base + (2 * num_pes()), base));
      co_await probes[7].destroy();
    }
  });
}

class Runaway : public Element<Runaway> {
 public:
  Runaway() = default;
  explicit Runaway(const Callback<Ints>& to) {
    migrate(last_pe() - my_pe());
    my_array()[num_pes() - 1 - my_index()].send<&Runaway::greet>(my_index(), to);
  }
  void pup(auto& /*p*/) {}
  void greet(int from, const Callback<Ints>& to) { contribute(op::concat, Ints{from}, to); }
};

Task<> outrun_creation() {
  const Results results;
  Array<Runaway>::create(with(Priority{9}), num_pes(), results.callback());
  const Rounds expected_rounds{up_to(num_pes())};
  CHECK(co_await results.when_quiet() == expected_rounds);
}

TEST_CASE("a migrant or a message may reach a PE before its array does") {
  everywhere(outrun_creation);
  // The last PE is one hop from the first, and four down the tree.
  if (!test::under_mpirun()) test::succeed(test::simulated(100, 0), outrun_creation);
}

class Borrower : public Element<Borrower> {
 public:
  void pup(auto& /*p*/) {}
  /// Returns its index if the data held until it ended.
  Task<Ints> borrow(const Ints& data) {
    Borrower* sibling = my_array()[(my_index() + 1) % 12].local();
    if (my_index() % 6 == 0) migrate(last_pe());
    if (my_index() % 6 == 1) destroy();
    if (my_index() % 6 == 2 && sibling != nullptr) sibling->migrate(last_pe());
    if (my_index() % 6 == 4 && sibling != nullptr) sibling->destroy();
    if (my_index() >= 6) co_await yield();
    co_return Ints{data == up_to(5000) ? my_index() : -1};
  }
  std::set<std::uintptr_t> address_of(const Ints& data) const {
    return {reinterpret_cast<std::uintptr_t>(data.data())};
  }
};

TEST_CASE("a borrowing target may move or destroy itself or a sibling in mid-multicast") {
  everywhere([]() -> Task<> {
    const auto borrowers = Array<Borrower>::create(with(OnPe{0}), 12);
    const auto all = borrowers.section(0, 12, 1).reduce<&Borrower::borrow>(op::concat, up_to(5000));
    co_await quiescence();
    // A sibling that was destroyed before its turn leaves the message to its successor.
    co_await error_of(borrowers.insert_all({5, 11}));
    CHECK(sorted(co_await all) == up_to(12));
  });
}

TEST_CASE("the targets on a PE borrow one copy") {
  everywhere(
      []() -> Task<> {
        const auto borrowers = Array<Borrower>::create(with(OnPe{last_pe()}), 12);
        const auto some = borrowers.section({1, 4, 9});
        CHECK((co_await some.reduce<&Borrower::address_of>(op::concat, up_to(9))).size() == 1);
        CHECK((co_await borrowers.reduce<&Borrower::address_of>(op::concat, up_to(9))).size() == 1);
      },
      7, false);
}

TEST_CASE("a section follows its members through overlapping reductions and migration") {
  everywhere([]() -> Task<> {
    const auto probes = Probes::create(10);
    const Section<Probe> odd = probes.section(1, 10, 2);
    for (const int turn : up_to(3)) {
      std::map<int, Future<Ints>> pending;
      for (const int base : {100, 200, 300}) {
        pending[base] = odd.reduce<&Probe::value_when_told>(op::concat, base);
      }
      odd.broadcast<&Probe::move_to>(turn % num_pes());
      for (const int base : {300, 100, 200}) {
        odd.broadcast<&Probe::told>(Tag{base});
        CHECK(sorted(co_await pending[base]) ==
              Ints{base + 1, base + 3, base + 5, base + 7, base + 9});
      }
      co_await odd.call<&Probe::note>(turn);
    }
    Logs logs = co_await logs_of(probes);
    for (const int index : up_to(10)) CHECK(logs[index] == up_to(index % 2 == 1 ? 3 : 0));
  });
}

}  // namespace
}  // namespace probes
