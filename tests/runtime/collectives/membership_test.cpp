// Which collectives an element takes part in as it is inserted and destroyed, and when it may go.
#include "tests/runtime/collectives/probe.hpp"

namespace probes {
namespace {

TEST_CASE("elements inserted after five broadcasts have finished see only the sixth") {
  everywhere([]() -> Task<> {
    const auto probes = Probes::create_empty();
    co_await probes.insert(0);
    for (const int number : up_to(6, 1)) co_await probes.call<&Probe::note>(number);
    co_await probes.insert_all({1, 2});
    co_await probes.insert(with(OnPe{last_pe()}), 3);
    probes.broadcast<&Probe::note>(6);
    const Logs expected_logs{{0, up_to(7, 1)}, {1, {6}}, {2, {6}}, {3, {6}}};
    CHECK(co_await logs_of(probes) == expected_logs);
  });
}

TEST_CASE("the next collective sees an awaited insert or destroy") {
  everywhere([]() -> Task<> {
    const auto probes = Probes::create_empty();
    for (const int index : up_to(8)) {
      co_await probes.insert(with(OnPe{index % num_pes()}), index);
      CHECK(co_await members_of(probes) == up_to(index + 1));
    }
    for (const int index : up_to(8)) {
      co_await probes[index].destroy();
      CHECK(co_await members_of(probes) == up_to(8, index + 1));
    }
  });
}

TEST_CASE("inserting a live index throws, and harms neither it nor the collectives") {
  everywhere([]() -> Task<> {
    const Results results;
    const auto probes = Probes::create(3);
    co_await probes[1].call<&Probe::note_and_wander>(5);
    co_await probes[2].destroy();
    CHECK(co_await error_of(probes.insert(1)) == "cannot insert probes::Probe[1]: it exists");
    CHECK(co_await error_of(probes.insert_all({0, 2})) ==
          "cannot insert probes::Probe[0]: it exists");
    const Logs first_logs{{0, {}}, {1, {5}}, {2, {}}};
    CHECK(co_await logs_of(probes) == first_logs);
    probes.broadcast<&Probe::give>(0, results.callback());
    const Rounds second_rounds{{0, 1, 2}};
    CHECK(co_await results.when_quiet() == second_rounds);
  });
}

TEST_CASE("an insert cannot take the place of a new bound array's own element") {
  everywhere([]() -> Task<> {
    const auto partners = Probes::create(with(OnPe{last_pe()}), 4);
    co_await partners.call<&Probe::move_to>(0);
    co_await quiescence();
    const auto bound = Probes::create(with(BoundTo{partners}), 4);
    CHECK(co_await error_of(bound.insert(3)) == "cannot insert probes::Probe[3]: it exists");
    CHECK(co_await members_of(bound) == up_to(4));
  });
}

class Parent : public Element<Parent> {
 public:
  void pup(auto& p) { p | seen_; }
  void note(int number) {
    seen_.push_back(number);
    if (number == my_index() + 2) my_array().insert(number);
  }
  Logs log() const { return {{my_index(), seen_}}; }

 private:
  Ints seen_;
};

TEST_CASE("a member's child starts at that member's next broadcast") {
  everywhere([]() -> Task<> {
    const auto family = Array<Parent>::create_empty();
    family.insert(0);
    for (const int number : up_to(6)) family.broadcast<&Parent::note>(number);
    const Logs expected_logs{{0, up_to(6)}, {2, {3, 4, 5}}, {4, {5}}};
    CHECK(co_await family.reduce<&Parent::log>(op::concat) == expected_logs);
  });
}

TEST_CASE("a child joins its parent's next round, and an outsider the oldest unfinished one") {
  everywhere([]() -> Task<> {
    const Results results;
    const auto probes = Probes::create_empty();
    const auto give = [&](int index, int base) {
      return probes[index].call<&Probe::give>(base, results.callback());
    };
    co_await probes.insert_all({0, 1});
    co_await probes.call<&Probe::give>(0, results.callback());
    co_await give(0, 10);
    co_await probes[0].call<&Probe::adopt>(2);
    co_await quiescence();
    co_await probes.insert(3);
    co_await give(2, 20);
    co_await give(1, 10);
    const Rounds first_rounds{{0, 1}};
    CHECK(co_await results.when_quiet() == first_rounds);
    co_await give(3, 10);
    const Rounds second_rounds{{0, 1}, {10, 11, 13}};
    CHECK(co_await results.when_quiet() == second_rounds);
    co_await probes.section({0, 1, 3}).call<&Probe::give>(20, results.callback());
    const Rounds third_rounds{{0, 1}, {10, 11, 13}, {20, 21, 22, 23}};
    CHECK(co_await results.when_quiet() == third_rounds);
  });
}

class Commuter : public Element<Commuter> {
 public:
  void pup(auto& p) { p | to_; }
  void give(const Callback<Ints>& to) { contribute(op::concat, Ints{my_index()}, to); }
  void move_to(int pe) { migrate(pe); }
  void set_out(const Callback<Ints>& to) {
    to_ = to;
    migrate(last_pe());
  }
  void after_migration() {
    if (!to_) return;
    if (my_pe() == 0) return give(std::exchange(to_, {}));
    my_array().insert(with(OnPe{my_pe()}), 2);
    migrate(0);
  }

 private:
  Callback<Ints> to_;
};

// The parent is back at the root in one hop, and pays there. News of the birth that came from the
// PE where it happened would take four.
TEST_CASE("a round waits for a child born far away, when its parent has already paid" *
          doctest::skip(test::under_mpirun())) {
  for (const std::uint64_t seed : test::seeds(6)) {
    test::succeed(test::simulated(100, seed), []() -> Task<> {
      const Results results;
      const auto commuters = Array<Commuter>::create_empty();
      co_await commuters.insert(with(OnPe{0}), 0);
      co_await commuters.insert(with(OnPe{1}), 1);
      commuters[0].send<&Commuter::give>(results.callback());
      co_await quiescence();
      // Once the parent has moved, every PE has reported on the round, and it alone is missing.
      commuters[1].send<&Commuter::move_to>(2);
      co_await quiescence();
      commuters[1].send<&Commuter::set_out>(results.callback());
      const Rounds first_rounds{};
      CHECK(co_await results.when_quiet() == first_rounds);
      commuters[2].send<&Commuter::give>(results.callback());
      const Rounds second_rounds{{0, 1, 2}};
      CHECK(co_await results.when_quiet() == second_rounds);
    });
  }
}

TEST_CASE("100 elements inserted as one, late, contribute from their constructors to one round") {
  everywhere([]() -> Task<> {
    const Results results;
    const auto probes = Probes::create_empty(with(Priority{5}));
    probes.insert_all(with(Priority{9}), up_to(100), results.callback());
    const Rounds expected_rounds{up_to(100)};
    CHECK(co_await results.when_quiet() == expected_rounds);
  });
}

class Heavy : public Element<Heavy> {
 public:
  Heavy() = default;
  Heavy(const std::string& /*ballast*/, const Callback<Ints>& to) {
    contribute(op::concat, Ints{my_index()}, to);
  }
  void found(Array<Heavy> others, const Callback<Ints>& to) const {
    others.insert_all(up_to(3), std::string(1 << 20, 'x'), to);
  }
};

// Sent one by one, each would be so long on the wire that a round could end before the next came.
TEST_CASE("a batch from afar joins one round, however slowly its arguments travel") {
  everywhere(
      []() -> Task<> {
        const Results results;
        const auto heavies = Array<Heavy>::create_empty(with(OnPe{0}));
        Array<Heavy>::create(with(OnPe{last_pe()}), 1)[0].send<&Heavy::found>(heavies,
                                                                              results.callback());
        const Rounds expected_rounds{up_to(3)};
        CHECK(co_await results.when_quiet() == expected_rounds);
      },
      7);
}

TEST_CASE("a destroyed member's contributions stand, and it is excused from later rounds") {
  everywhere([]() -> Task<> {
    const Results results;
    const auto probes = Probes::create(3);
    co_await probes[2].call<&Probe::give>(0, results.callback());
    co_await probes[2].destroy();
    for (const int base : {0, 10}) co_await probes[0].call<&Probe::give>(base, results.callback());
    co_await probes[1].call<&Probe::give>(0, results.callback());
    const Rounds first_rounds{{0, 1, 2}};
    CHECK(co_await results.when_quiet() == first_rounds);
    co_await probes[1].destroy();
    const Rounds second_rounds{{0, 1, 2}, {10}};
    CHECK(co_await results.when_quiet() == second_rounds);
  });
}

TEST_CASE("a destroyed array runs its earlier broadcasts, and refuses what comes later") {
  everywhere([]() -> Task<> {
    const Results results;
    const auto probes = Probes::create(6);
    probes.broadcast<&Probe::wander>();
    probes.broadcast<&Probe::give>(0, results.callback());
    co_await probes.destroy();
    CHECK(says(co_await error_of(logs_of(probes)), "has been destroyed"));
    CHECK(says(co_await error_of(probes.insert(1)), "has been destroyed"));
    CHECK(says(co_await error_of(probes[5].call<&Probe::pe>()), "has been destroyed"));
    const auto some = probes.section({0, 5});
    CHECK(says(co_await error_of(some.call<&Probe::note>(0)), "has been destroyed"));
    const Rounds expected_rounds{up_to(6)};
    CHECK(co_await results.when_quiet() == expected_rounds);
  });
}

class Quitter : public Element<Quitter> {
 public:
  void pup(auto& /*p*/) {}
  void leave() { migrate(last_pe()); }
  void before_migration() { destroy(); }
  int one() const { return 1; }
};

TEST_CASE("a request made in before_migration is carried out on arrival") {
  everywhere(
      []() -> Task<> {
        const auto quitters = Array<Quitter>::create(with(OnPe{0}), 2);
        quitters[1].send<&Quitter::leave>();
        co_await quiescence();
        CHECK(co_await quitters.reduce<&Quitter::one>(op::sum) == (num_pes() == 1 ? 2 : 1));
      },
      7, false);
}

TEST_CASE("a live frame puts off a migration, while methods still run") {
  everywhere(
      []() -> Task<> {
        const auto probes = Probes::create(with(OnPe{0}), 1);
        const auto bound = Probes::create(with(BoundTo{probes}), 1);
        const auto own_frame = probes[0].call<&Probe::value_when_told>(1);
        const auto partners_frame = bound[0].call<&Probe::value_when_told>(2);
        co_await quiescence();
        co_await probes[0].call<&Probe::move_to>(last_pe());
        CHECK(co_await probes[0].call<&Probe::pe>() == 0);
        probes[0].send<&Probe::told>(Tag{1});
        probes[0].send<&Probe::told>(Tag{3});
        CHECK(co_await own_frame == Ints{1});
        co_await quiescence();
        CHECK(probes[0].local() != nullptr);
        bound[0].send<&Probe::told>(Tag{2});
        CHECK(co_await partners_frame == Ints{2});
        CHECK(co_await probes[0].call<&Probe::pe>() == last_pe());
        CHECK(co_await bound[0].call<&Probe::pe>() == last_pe());
        CHECK(co_await probes[0].call<&Probe::value_when_told>(3) == Ints{3});
      },
      14, false);
}

TEST_CASE("a live frame puts off the destruction of an element, or of its array") {
  everywhere([]() -> Task<> {
    const auto probes = Probes::create(3);
    const auto frames = probes.reduce<&Probe::value_when_told>(op::concat, 0);
    co_await quiescence();
    const Future<> one = probes[2].destroy();
    co_await quiescence();
    CHECK(!one.ready());
    CHECK(co_await members_of(probes) == up_to(3));
    probes[2].send<&Probe::move_to>(0);
    co_await quiescence();
    probes[2].send<&Probe::told>(Tag{0});
    co_await one;
    CHECK(co_await members_of(probes) == up_to(2));
    const Future<> all = probes.destroy();
    co_await quiescence();
    CHECK(!all.ready());
    for (const int index : {0, 1}) probes[index].send<&Probe::told>(Tag{0});
    co_await all;
    CHECK(sorted(co_await frames) == up_to(3));
  });
}

}  // namespace
}  // namespace probes
