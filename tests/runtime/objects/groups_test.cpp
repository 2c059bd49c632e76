// Groups, node groups, shared values and lone chares.
#include <set>

#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;

using Addresses = std::vector<std::pair<int, std::uintptr_t>>;

struct Ledger : Branch<Ledger> {
  Ints place() const {
    CHECK(my_array().local() == this);
    CHECK(my_index() == my_pe());
    return {my_index()};
  }
  Ints read() const { return entries; }
  Addresses look_at(Shared<Ints> table) const {
    CHECK(*table == count_to(5000));
    return {{topology().process_of(my_pe()), reinterpret_cast<std::uintptr_t>(table.get())}};
  }
  Ints entries;
};

struct Warden : NodeBranch<Warden> {
  Ints place() const {
    CHECK(my_pe() == topology().first_pe_of(my_index()));
    return {my_index()};
  }
};

TEST_CASE("a group has a branch on each PE, and a node group one in each process") {
  everywhere([]() -> Task<> {
    const auto ledgers = Group<Ledger>::create();
    const auto wardens = NodeGroup<Warden>::create();
    const int processes = topology().num_processes();
    CHECK(sorted(co_await ledgers.reduce<&Ledger::place>(op::concat)) == count_to(num_pes()));
    CHECK(sorted(co_await wardens.reduce<&Warden::place>(op::concat)) == count_to(processes));
    CHECK(co_await ledgers[last_pe()].call<&Ledger::place>() == Ints{last_pe()});
    CHECK(co_await wardens[processes - 1].call<&Warden::place>() == Ints{processes - 1});
    CHECK(error_of([&] { ledgers[num_pes()]; }) == Has{"outside the group of Ledger", "PEs 0 to"});
    CHECK(error_of([&] { wardens[processes]; }) == Has{"Warden", "processes 0 to"});
    co_await ledgers.destroy();
    CHECK(ledgers.local() == nullptr);
  });
}

struct Clerk : Element<Clerk> {
  explicit Clerk(Group<Ledger> ledgers) { ledgers.local()->entries.push_back(my_index()); }
};

TEST_CASE("a constructor finds the branch of a group that was created before its array") {
  everywhere([]() -> Task<> {
    const auto ledgers = Group<Ledger>::create();
    co_await Array<Clerk>::create(with(Priority{-1}), 20, ledgers).ready();
    CHECK(sorted(co_await ledgers.reduce<&Ledger::read>(op::concat)) == count_to(20));
  });
}

TEST_CASE("a shared value has one copy in each process, and travels as a handle") {
  everywhere([]() -> Task<> {
    const Shared<Ints> table = co_await share(count_to(5000));
    CHECK(pack(table).size() <= 8);
    const Addresses seen =
        co_await Group<Ledger>::create().reduce<&Ledger::look_at>(op::concat, table);
    CHECK(seen.size() == num_pes());
    CHECK(std::set(seen.begin(), seen.end()).size() == topology().num_processes());
    const auto handle = unpack<Shared<Ints>>(pack(table));
    co_await table.destroy();
    CHECK(error_of([&] { handle.get(); }) == "this Shared has been destroyed");
    CHECK(error_of([] { Shared<Ints>().get(); }) == Has{"this Shared is empty"});
  });
}

/// Numbers its descendants as a binary heap does.
struct Twig : Chare<Twig> {
  Twig(Group<Ledger> ledgers, int number, int count) {
    ledgers.local()->entries.push_back(number);
    for (const int child : {2 * number + 1, 2 * number + 2}) {
      if (child < count) spawn<Twig>(ledgers, child, count);
    }
    destroy();
  }
};

TEST_CASE("each chare of a tree is constructed once, and idle PEs steal them") {
  for (const Setup& setup : setups(24)) {
    succeed(setup, [&]() -> Task<> {
      const auto ledgers = Group<Ledger>::create();
      co_await ledgers.ready();
      spawn<Twig>(ledgers, 0, 4000);
      co_await quiescence();
      CHECK(sorted(co_await ledgers.reduce<&Ledger::read>(op::concat)) == count_to(4000));
      for (int pe = 0; pe < num_pes(); ++pe) {
        CHECK_FALSE((co_await ledgers[pe].call<&Ledger::read>()).empty());
      }
    });
  }
}

TEST_CASE("chares start in the order of their priorities" * doctest::test_suite("alone")) {
  succeed(simulated(1, 0), []() -> Task<> {
    const auto ledgers = Group<Ledger>::create();
    co_await ledgers.ready();
    for (const int priority : {3, -2, 0, 7, -9, 1}) {
      spawn<Twig>(with(Priority{priority}), ledgers, priority, -100);
    }
    co_await quiescence();
    CHECK(ledgers.local()->entries == Ints{-9, -2, 0, 1, 3, 7});
  });
}

struct Bearer : Chare<Bearer> {
  Bearer(const Words& words, const Ints& numbers) : words(words), numbers(numbers) {}
  std::pair<Words, Ints> load() const { return {words, numbers}; }
  Words words;
  Ints numbers;
};

TEST_CASE("a chare's arguments arrive whole at any size, also when it is stolen") {
  everywhere([]() -> Task<> {
    std::vector<std::pair<Words, Ints>> loads{{{}, count_to(50'000)}};
    for (int size = 0; size < 80; ++size) loads.push_back({{std::string(size, 'x')}, {size}});
    std::vector<Proxy<Bearer>> bearers;
    for (auto [words, numbers] : loads) bearers.push_back(spawn<Bearer>(words, std::move(numbers)));
    for (std::size_t i = 0; i < loads.size(); ++i) {
      CHECK((co_await bearers[i].call<&Bearer::load>() == loads[i]));
    }
  });
}

struct Drifter : Chare<Drifter> {
  Drifter() = default;
  explicit Drifter(int total) : total(total) {}
  void pup(auto& p) { p | total; }
  int add(int more) {
    migrate((my_pe() + 1) % num_pes());
    return total += more;
  }
  int pe() const { return my_pe(); }
  int total = 0;
};

TEST_CASE("a chare's proxy works at once, wherever it starts and moves") {
  everywhere([]() -> Task<> {
    std::vector<Proxy<Drifter>> drifters;
    for (int i = 0; i < 40; ++i) {
      drifters.push_back(spawn<Drifter>(100 * i));
      for (const int more : {1, 2, 4}) drifters.back().send<&Drifter::add>(more);
    }
    co_await quiescence();
    for (int i = 0; i < 40; ++i) {
      CHECK(co_await drifters[i].call<&Drifter::add>(8) == 100 * i + 15);
      co_await drifters[i].destroy();
    }
    for (int pe = 0; pe < num_pes(); ++pe) {
      CHECK(co_await spawn<Drifter>(with(OnPe{pe}), 0).call<&Drifter::pe>() == pe);
    }
  });
}

}  // namespace
