// Objects that move: their state, inboxes, hooks, partners and pinning.
#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;

/// A few hundred of these make a PE use a slab.
struct Boulder : Element<Boulder> {
  Boulder() { weight.fill(my_index()); }
  void pup(auto& p) { p | weight; }
  void roll() { migrate((my_pe() + 1) % num_pes()); }
  int intact() const {
    return std::ranges::count(weight, my_index()) == std::ssize(weight) ? 1 : 0;
  }

  std::array<int, 4096> weight{};
};

TEST_CASE("the places of a large array's leavers are taken by arrivals, and nothing overlaps") {
  everywhere(
      []() -> Task<> {
        const int count = 300 * num_pes();
        const auto boulders = Array<Boulder>::create(count);
        for (int turn = 0; turn < 2; ++turn) co_await boulders.call<&Boulder::roll>();
        CHECK(co_await boulders.reduce<&Boulder::intact>(op::sum) == count);
        co_await boulders.destroy();
      },
      2, false);
}

struct Nomad : Element<Nomad> {
  void pup(auto& p) { p | seen | diary; }
  void before_migration() { diary.push_back(fmt::format("leaves {}", my_pe())); }
  void after_migration() { diary.push_back(fmt::format("reaches {}", my_pe())); }

  void go(int pe) { migrate(pe); }
  void weigh(double load) { set_load(load); }
  void stay() { set_migratable(false); }
  int pe() const { return my_pe(); }
  void note(int number) {
    seen.push_back(number);
    migrate((my_pe() + number) % num_pes());
  }
  Ints noted() const { return seen; }
  Words read_diary() const { return diary; }
  bool is_with(Array<Nomad> others) const { return others[my_index()].local() != nullptr; }

  Task<Words> collect(int tag, int count) {
    Words words;
    while (count-- > 0) {
      auto [number, word] = co_await letters.receive(Tag{tag});
      words.push_back(std::to_string(number) + word);
    }
    co_return words;
  }
  std::size_t waiting() const { return letters.size(); }
  Task<int> go_and_wait(int pe) {
    migrate(pe);
    co_await bell.receive();
    co_return my_pe();
  }
  Task<int> end_and_wait() {
    destroy();
    co_await bell.receive();
    co_return my_index();
  }

  Inbox<int, std::string> letters;
  Inbox<> bell;
  Ints seen;
  Words diary;
};

struct Pesterer : Branch<Pesterer> {
  Task<> pester(Array<Nomad> nomads, int each) const {
    for (int i = 0; i < each; ++i) {
      for (int n = 0; n < nomads.shape(); ++n) nomads[n].send<&Nomad::note>(my_pe() * each + i);
      if (i % 3 == 0) co_await yield();
    }
  }
};

TEST_CASE("each message runs once on an element that moves after every one") {
  everywhere([]() -> Task<> {
    const auto nomads = Array<Nomad>::create(3);
    Group<Pesterer>::create().broadcast<&Pesterer::pester>(nomads, 10);
    co_await quiescence();
    for (int n = 0; n < 3; ++n) {
      CHECK(sorted(co_await nomads[n].call<&Nomad::noted>()) == count_to(10 * num_pes()));
    }
  });
}

TEST_CASE("an inbox's messages move with it, by tag and in the order they came") {
  everywhere([]() -> Task<> {
    const Proxy<Nomad> nomad = Array<Nomad>::create(1)[0];
    for (int i = 0; i < 6; ++i) {
      co_await nomad.call<&Nomad::letters>(Tag{i % 2}, i, "x");
      co_await nomad.call<&Nomad::go>((i + 1) % num_pes());
    }
    nomad.send<&Nomad::letters>(Tag{1, 0}, 9, "another tag");
    const Words first_words{"1x", "3x", "5x"};
    CHECK(co_await nomad.call<&Nomad::collect>(1, 3) == first_words);
    Future<Words> even = nomad.call<&Nomad::collect>(0, 4);
    co_await quiescence();
    CHECK_FALSE(even.ready());
    nomad.send<&Nomad::letters>(Tag{0}, 6, "late");
    const Words second_words{"0x", "2x", "4x", "6late"};
    CHECK(co_await even == second_words);
    CHECK(co_await nomad.call<&Nomad::waiting>() == 1);
  });
}

TEST_CASE("hooks run on both sides of a move, and not for a move to the same PE") {
  for (const Setup& setup : setups_with_peers(7)) {
    succeed(setup, []() -> Task<> {
      const Proxy<Nomad> nomad = Array<Nomad>::create(1)[0];
      for (const int pe : {0, 1, 1, 0}) co_await nomad.call<&Nomad::go>(pe);
      const Words expected_words{"leaves 0", "reaches 1", "leaves 1", "reaches 0"};
      CHECK(co_await nomad.call<&Nomad::read_diary>() == expected_words);
    });
  }
}

TEST_CASE("migrate and destroy wait for the last live frame") {
  everywhere(
      []() -> Task<> {
        const auto nomads = Array<Nomad>::create(1);
        Future<int> frame = nomads[0].call<&Nomad::go_and_wait>(last_pe());
        co_await quiescence();
        CHECK(co_await nomads[0].call<&Nomad::pe>() == 0);
        nomads[0].send<&Nomad::bell>(Tag{});
        CHECK(co_await frame == 0);
        CHECK(co_await nomads[0].call<&Nomad::pe>() == last_pe());

        frame = nomads[0].call<&Nomad::end_and_wait>();
        co_await quiescence();
        Future<> gone = nomads[0].destroy();
        co_await quiescence();
        CHECK_FALSE(gone.ready());
        nomads[0].send<&Nomad::bell>(Tag{});
        CHECK(co_await frame == 0);
        co_await gone;
        CHECK((co_await nomads.reduce<&Nomad::noted>(op::concat)).empty());
      },
      14, false);
}

TEST_CASE("bound elements are together whenever either runs, also if bound after a move") {
  everywhere([]() -> Task<> {
    const auto first = Array<Nomad>::create(5);
    co_await first.call<&Nomad::go>(last_pe());
    const auto second = Array<Nomad>::create(with(BoundTo{first}), 5);
    const auto third = Array<Nomad>::create_empty(with(BoundTo{second}));
    co_await third.insert_all(count_to(5));
    co_await second.ready();
    for (int round = 0; round < 6; ++round) {
      const Array<Nomad> mover = std::array{first, second, third}[round % 3];
      for (int n = 0; n < 5; ++n) mover[n].send<&Nomad::note>(round + n);
      CHECK(co_await first.reduce<&Nomad::is_with>(op::logical_and, third));
      CHECK(co_await third.reduce<&Nomad::is_with>(op::logical_and, second));
    }
    co_await quiescence();
    co_await first.destroy();
    co_await second.call<&Nomad::note>(1);
    CHECK(co_await third.reduce<&Nomad::is_with>(op::logical_and, second));
    for (int n = 0; n < 5; ++n) {
      CHECK(sorted(co_await third[n].call<&Nomad::noted>()) == Ints{2 + n, 5 + n});
    }
  });
}

struct Rooted : Element<Rooted> {
  void go() { migrate(0); }
  int pe() const { return my_pe(); }
};

TEST_CASE("+chaos moves an element unless it has no pup or has asked to stay" *
          doctest::test_suite("alone")) {
  succeed(simulated(5, 1, true), []() -> Task<> {
    const auto nomads = Array<Nomad>::create(2);
    const auto rooted = Array<Rooted>::create(1);
    co_await nomads[1].call<&Nomad::stay>();
    const int resting_place = co_await nomads[1].call<&Nomad::pe>();
    for (int i = 0; i < 200; ++i) {
      nomads[0].send<&Nomad::pe>();
      CHECK(co_await nomads[1].call<&Nomad::pe>() == resting_place);
      CHECK(co_await rooted[0].call<&Rooted::pe>() == 0);
    }
    CHECK((co_await nomads[0].call<&Nomad::read_diary>()).size() > 10);
    CHECK(co_await error_awaiting(nomads[0].call<&Nomad::weigh>(-1)) ==
          Has{"set_load needs a finite load of 0 or more, not -1"});
    CHECK(co_await error_awaiting(rooted[0].call<&Rooted::go>()) ==
          Has{"Rooted[0] cannot migrate, because its class has no pup"});
    CHECK(co_await error_awaiting(nomads[0].call<&Nomad::go>(5)) ==
          Has{"migrate names PE 5, but the job has PEs 0 to 4"});
  });
}

TEST_CASE("on one PE, +chaos packs and unpacks an element in place" *
          doctest::test_suite("alone")) {
  succeed(simulated(1, 1, true), []() -> Task<> {
    const auto nomads = Array<Nomad>::create(1);
    for (int i = 0; i < 200; ++i) co_await nomads[0].call<&Nomad::pe>();
    CHECK((co_await nomads[0].call<&Nomad::read_diary>()).size() > 10);
  });
}

struct Forgetful : Element<Forgetful> {
  void pup(auto& p) {
    if (!p.unpacking()) p | memory;
  }
  void go() { migrate(1); }
  int memory = 0;
};

struct Homesick : Element<Homesick> {
  void pup(auto& /*p*/) {}
  void after_migration() { throw std::runtime_error("too far"); }
  void go() { migrate(1); }
};

TEST_CASE("a lopsided pup or a throwing hook ends the job, naming the object" *
          doctest::test_suite("alone")) {
  CHECK(run_job(simulated(2, 0), []() -> Task<> {
          Array<Forgetful>::create(1)[0].send<&Forgetful::go>();
          co_await for_ever();
        }).error == Has{"the pup of Forgetful[0] unpacks less than it packs"});
  CHECK(run_job(simulated(2, 0), []() -> Task<> {
          Array<Homesick>::create(1)[0].send<&Homesick::go>();
          co_await for_ever();
        }).error == Has{"error on PE 1, Homesick[0]", "too far"});
}

}  // namespace
