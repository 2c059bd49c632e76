// Reductions fire once, in the promised order, with each member's value once.
#include "tests/runtime/collectives/probe.hpp"

namespace probes {
namespace {

class Stepper : public Element<Stepper> {
 public:
  void pup(auto& /*p*/) {}
  void step(int number, const Callback<Ints>& to) {
    contribute(op::concat, Ints{(10 * number) + my_index()}, to);
    if ((my_index() + number) % 2 == 0) migrate((my_pe() + 1 + my_index()) % num_pes());
    if (number < 499) self().send<&Stepper::step>(number + 1, to);
  }
};

TEST_CASE("500 rounds are exact and in order while half the members leave after contributing") {
  everywhere(
      []() -> Task<> {
        const Results results;
        Array<Stepper>::create(6).broadcast<&Stepper::step>(0, results.callback());
        Rounds expected;
        for (const int step : up_to(500)) expected.push_back(up_to((10 * step) + 6, 10 * step));
        CHECK(co_await results.when_quiet() == expected);
      },
      7);
}

TEST_CASE("a PE's residents all leave before they contribute, and its arrivals already have") {
  everywhere([]() -> Task<> {
    const Results results;
    const auto probes = Probes::create_empty();
    const auto early = probes.section({0, 1});
    const auto late = probes.section({2, 3});
    co_await probes.insert_all(with(OnPe{num_pes() / 2}), early.indices());
    co_await probes.insert_all(with(OnPe{last_pe()}), late.indices());
    co_await early.call<&Probe::give>(0, results.callback());
    co_await early.call<&Probe::move_to>(last_pe());
    co_await late.call<&Probe::move_to>(num_pes() / 2);
    const Rounds first_rounds{};
    CHECK(co_await results.when_quiet() == first_rounds);
    late.broadcast<&Probe::give>(0, results.callback());
    const Rounds second_rounds{up_to(4)};
    CHECK(co_await results.when_quiet() == second_rounds);
  });
}

TEST_CASE("a round fires once, whichever PEs are empty") {
  everywhere([]() -> Task<> {
    const Results results;
    Rounds expected;
    for (const int pe : up_to(num_pes())) {
      Probes::create(with(OnPe{pe}), 2, results.callback());
      expected.push_back({0, 1});
      CHECK(co_await results.when_quiet() == expected);
    }
  });
}

class Voter : public Element<Voter> {
 public:
  void pup(auto& /*p*/) {}
  /// Joins four rounds before it awaits any. The last number is 1 if they ended in order.
  Task<Logs> vote(const Callback<Ints>& to) {
    const Future<int> sum = allreduce(op::sum, my_index());
    contribute(op::concat, Ints{my_index()}, to);
    const Future<> barrier = allreduce();
    const int most = co_await allreduce(op::max, my_index());
    const int in_order = sum.ready() && barrier.ready() ? 1 : 0;
    const int total = co_await sum;
    co_return Logs{{my_index(), {total, most, in_order}}};
  }
  void propose(int number, const Callback<int>& to) { contribute(op::max, number, to); }
  void dissent(int how, const Callback<int>& to, const Callback<int>& elsewhere) {
    if (my_index() == 0) return contribute(op::sum, 1, to);
    if (how == 0) contribute(op::max, 1, to);
    if (how == 1) contribute(op::sum, 1, elsewhere);
    if (how == 2) allreduce(op::sum, 1);
    if (how == 3) allreduce(op::sum, 1.0);
    if (how == 4) allreduce();
    if (how == 5) contribute(op::sum, 1, Callback<int>());
  }
  int object() const {
    if (my_index() == 1) throw Error("I object");
    return 0;
  }
};

TEST_CASE("successive calls of contribute and allreduce join successive rounds") {
  everywhere([]() -> Task<> {
    const Results results;
    const auto voters = Array<Voter>::create(5);
    Logs logs = co_await voters.reduce<&Voter::vote>(op::concat, results.callback());
    for (const int index : up_to(5)) CHECK(logs[index] == Ints{10, 4, 1});
    const Rounds expected_rounds{up_to(5)};
    CHECK(co_await results.when_quiet() == expected_rounds);
  });
}

TEST_CASE("results reach an array's callback in order") {
  everywhere([]() -> Task<> {
    const auto probes = Probes::create(3);
    const auto voters = Array<Voter>::create(2);
    const Callback<int> to_all = probes.callback<&Probe::note_and_wander>();
    for (const int number : up_to(10)) voters.broadcast<&Voter::propose>(number, to_all);
    co_await quiescence();
    const Logs expected_logs{{0, up_to(10)}, {1, up_to(10)}, {2, up_to(10)}};
    CHECK(co_await logs_of(probes) == expected_logs);
  });
}

TEST_CASE("members that disagree about a round end the job, saying how" *
          doctest::skip(test::under_mpirun())) {
  const std::vector<const char*> errors{"mismatched operations or types",
                                        "mismatched callbacks",
                                        "contribute and allreduce",
                                        "op::sum of double",
                                        "no value",
                                        "contribute was given an empty Callback"};
  for (const int how : up_to(6)) {
    for (const test::Setup& setup : test::setups(7)) {
      const test::Ending ending = test::run_job(setup, [how]() -> Task<> {
        const auto probes = Probes::create(2);
        Array<Voter>::create(2).broadcast<&Voter::dissent>(how, probes[0].callback<&Probe::note>(),
                                                           probes[1].callback<&Probe::note>());
        co_await quiescence();
      });
      CHECK(ending.code == 1);
      CHECK_MESSAGE(says(ending.error, errors[how]), ending.error);
    }
  }
}

TEST_CASE("a member's exception reaches the awaiter of a reduce, and the array goes on") {
  everywhere([]() -> Task<> {
    const auto voters = Array<Voter>::create(3);
    CHECK(says(co_await error_of(voters.reduce<&Voter::object>(op::sum)), "I object"));
    CHECK(says(co_await error_of(voters.section({0, 1}).call<&Voter::object>()), "Voter[1]"));
    co_await voters[1].destroy();
    CHECK(co_await voters.reduce<&Voter::object>(op::sum) == 0);
  });
}

TEST_CASE("reduces overlap on a member, and finish in any order") {
  everywhere([]() -> Task<> {
    const auto probes = Probes::create(4);
    std::map<int, Future<Ints>> pending;
    for (const int base : {10, 20, 30}) {
      pending[base] = probes.reduce<&Probe::value_when_told>(op::concat, base);
    }
    for (const int base : {30, 10, 20}) {
      CHECK(!pending[base].ready());
      probes.broadcast<&Probe::told>(Tag{base});
      CHECK(sorted(co_await pending[base]) == up_to(base + 4, base));
    }
  });
}

TEST_CASE("over an empty array or section, reduce gives the identity or throws") {
  everywhere([]() -> Task<> {
    const auto emptied = Probes::create(1);
    co_await emptied[0].destroy();
    for (const Probes& probes : {Probes::create_empty(), Probes::create(0), emptied}) {
      const Section<Probe> nobody = probes.section(Ints{});
      co_await probes.call<&Probe::note>(0);
      co_await nobody.call<&Probe::note>(0);
      CHECK(co_await probes.reduce<&Probe::pe>(op::product) == 1);
      CHECK(co_await nobody.reduce<&Probe::pe>(op::product) == 1);
      CHECK(says(co_await error_of(probes.reduce<&Probe::pe>(op::min)), "no identity"));
      CHECK(says(co_await error_of(nobody.reduce<&Probe::pe>(op::min)), "no identity"));
    }
  });
}

}  // namespace
}  // namespace probes
