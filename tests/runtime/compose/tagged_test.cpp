// Tagged allreduce, scan, gather and the sections' own collectives.
#include <amulet/compose.hpp>
#include <limits>

#include "amulet/runtime/scheduler/pe.hpp"
#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;
using namespace std::chrono_literals;

struct NoIdentity {
  int operator()(int a, int b) const { return a + b; }
};

struct Voter : Element<Voter> {
  /// Each member joins the tags in an order of its own, and each tag three times.
  Task<bool> vote_on_many(int tags, int members) {
    const auto vote_on = [=, this](int tag) -> Task<bool> {
      bool right = true;
      for (int use = 1; use <= 3; ++use) {
        const int sum = co_await allreduce(Tag{tag}, op::sum, (tag * use) + my_index());
        right = right && sum == (tag * use * members) + (members * (members - 1) / 2);
      }
      co_return right;
    };
    std::vector<Task<bool>> votes;
    votes.reserve(tags);
    for (int i = 0; i < tags; ++i) votes.push_back(vote_on((i + my_index()) % tags));
    const std::vector<bool> all = co_await when_all(std::move(votes));
    co_await allreduce(Tag{0});
    co_return std::ranges::count(all, true) == tags;
  }
  Task<int> count(int tag) { co_return co_await allreduce(Tag{tag}, op::sum, 1); }
  Task<std::string> letters_before() {
    co_return co_await scan(Tag{1}, op::concat,
                            std::string(1, static_cast<char>('a' + my_index())));
  }
  Task<std::vector<double>> least_before() {
    std::vector<double> own{1.0 * my_index(), -1.0 * my_index()};
    co_return co_await scan(Tag{1}, op::min, std::move(own));
  }
  Task<std::pair<int, int>> in_section(Section<Voter> team) {
    auto before = team.scan(Tag{1}, op::sum, my_index());
    auto all = team.allreduce(Tag{1}, op::sum, my_index());
    co_await team.allreduce(Tag{2});
    const int prefix = co_await before;
    co_return std::pair(prefix, co_await all);
  }
  Task<std::string> disagree(int how) {
    const bool odd = my_index() == 2;
    if (how == 0 && odd) return error_awaiting(allreduce(Tag{7, 8}, op::max, 1));
    if (how == 1 && odd) return error_awaiting(allreduce(Tag{7, 8}, op::sum, 1.0));
    if (how == 2 && odd) return error_awaiting(allreduce(Tag{7, 8}));
    if (how == 3) return error_awaiting(allreduce(Tag{7, 8}, op::sum, Ints(odd ? 2 : 3)));
    if (how == 4 && odd) return error_awaiting(scan(Tag{7, 8}, op::product, 1));
    if (how == 4) return error_awaiting(scan(Tag{7, 8}, op::sum, 1));
    return error_awaiting(allreduce(Tag{7, 8}, op::sum, 1));
  }
  void join(int tag) { allreduce(Tag{tag}, op::sum, 1); }
  void join_and_end(int tag) {
    join(tag);
    destroy();
  }
  void scan_without_identity() { scan(Tag{3}, NoIdentity{}, 1); }
  Task<> insert(int index) const { co_await my_array().insert(index); }
  Task<> wait_untagged() { co_await allreduce(); }
  void move_to(int pe) { migrate(pe); }
  int index() const { return my_index(); }
  std::pair<int, int> distance_from(int place) const {
    return {std::abs(my_index() - place), my_index()};
  }
  void pup(auto& /*p*/) {}
};
using Voters = Array<Voter>;

struct Delegate : Branch<Delegate> {
  Task<int> offset() { co_return co_await scan(Tag{}, op::sum, my_index() + 1); }
  std::uint64_t received() const { return amulet::detail::this_pe().outbox.traffic().received; }
};

struct Founder : NodeBranch<Founder> {
  Founder() : count(allreduce(Tag{}, op::sum, 1)) {}
  Task<int> counted() { co_return co_await count; }
  Task<int> among(Section<Founder> team) const { co_return co_await team.scan(Tag{}, op::sum, 1); }

  Future<int> count;
};

struct Word : Element<Word, std::string> {
  Task<std::string> words_before(Section<Word> team) const {
    co_return co_await team.scan(Tag{}, op::concat, my_index());
  }
};

struct Square : Element<Square, Index<2>> {
  Task<int> row_and_column() const {
    const auto [row, column] = my_index();
    const auto in_row = my_array().section({row, 0}, {row + 1, 4}, {1, 1});
    const auto in_column = my_array().section({0, column}, {3, column + 1}, {1, 1});
    const auto [across, down] = co_await when_all(in_row.allreduce(Tag{}, op::sum, row),
                                                  in_column.allreduce(Tag{}, op::sum, column));
    co_return (100 * across) + down;
  }
  void pup(auto& /*p*/) {}
};

TEST_CASE("many tagged allreduces are open at once, and a tag may be used again") {
  everywhere([]() -> Task<> {
    for (const int members : {1, 2, 11}) {
      const auto voters = Voters::create(members);
      CHECK(co_await voters.reduce<&Voter::vote_on_many>(op::logical_and, 5, members));
      co_await voters.destroy();
    }
  });
}

TEST_CASE("branches of a node group join too, even from their constructors") {
  everywhere([]() -> Task<> {
    const int processes = topology().num_processes();
    const auto founders = NodeGroup<Founder>::create();
    CHECK(co_await founders.gather<&Founder::counted>() == Ints(processes, processes));
    const auto all = founders.section(count_to(processes));
    CHECK(co_await all.gather<&Founder::among>(all) == count_to(processes));
  });
}

TEST_CASE("a scan combines in index order, and gives the first member the identity") {
  everywhere([]() -> Task<> {
    for (const auto placement : {map::block, map::round_robin}) {
      const auto voters = Voters::create(with(Map{placement}), 9);
      const Words prefixes = co_await voters.gather<&Voter::letters_before>();
      for (std::size_t i = 0; i < 9; ++i) CHECK(prefixes[i] == std::string("abcdefghi", i));
      const auto least = co_await voters.gather<&Voter::least_before>();
      CHECK(least[0] == std::vector<double>(2, std::numeric_limits<double>::infinity()));
      CHECK(least[4] == std::vector<double>{0, -3});
      co_await voters[0].destroy();
      co_await voters[5].destroy();
      CHECK((co_await voters.gather<&Voter::letters_before>()).back() == "bcdegh");
    }
    const Ints offsets = co_await Group<Delegate>::create().gather<&Delegate::offset>();
    for (int pe = 0; pe < num_pes(); ++pe) CHECK(offsets[pe] == pe * (pe + 1) / 2);
  });
}

TEST_CASE("sections have collectives of their own, in index order, wherever their members are") {
  everywhere([]() -> Task<> {
    const auto voters = Voters::create_empty();
    const Ints indices{-7, -2, 3, 40, 41};
    co_await voters.insert_all(indices);
    co_await voters[3].call<&Voter::move_to>(last_pe());
    const auto team = voters.section(Ints{41, -2, -7, 3});
    CHECK(team.indices() == Ints{-7, -2, 3, 41});
    const auto results = co_await team.gather<&Voter::in_section>(team);
    const std::vector<std::pair<int, int>> expected{{0, 35}, {-7, 35}, {-9, 35}, {-6, 35}};
    CHECK((results == expected));

    const auto words = Array<Word>::create_empty();
    const Words names{"b", "ab", "c"};
    co_await words.insert_all(names);
    const auto all = words.section(names);
    const Words before = co_await all.gather<&Word::words_before>(all);
    CHECK(before == Words{"", "ab", "abb"});

    const Ints sums = co_await Array<Square>::create({3, 4}).gather<&Square::row_and_column>();
    for (int i = 0; i < 12; ++i) CHECK(sums[i] == (400 * (i / 4)) + (3 * (i % 4)));
  });
}

TEST_CASE("gather gives results in index order, and least and greatest compare whole values") {
  everywhere([]() -> Task<> {
    const auto voters = Voters::create(with(Map{map::hash}), 20);
    CHECK(co_await voters.gather<&Voter::index>() == count_to(20));
    CHECK((co_await voters.section(Ints()).gather<&Voter::index>()).empty());
    CHECK((co_await voters.reduce<&Voter::distance_from>(op::least, 13) == std::pair(0, 13)));
    CHECK((co_await voters.reduce<&Voter::distance_from>(op::greatest, 13) == std::pair(13, 0)));
  });
}

TEST_CASE("members that disagree all get an error that names the tag") {
  everywhere([]() -> Task<> {
    const auto voters = Voters::create(5);
    for (int how = 0; how < 5; ++how) {
      for (const std::string& error : co_await voters.gather<&Voter::disagree>(how)) {
        CHECK(error == Has("(Tag{7, 8}) of ", "Voter", how == 3 ? "sequence of" : "mismatched"));
      }
    }
    CHECK(co_await voters.gather<&Voter::count>(7) == Ints(5, 5));
  });
}

TEST_CASE("a tagged collective takes in a member that is inserted, and excuses one that ends") {
  everywhere([]() -> Task<> {
    const auto voters = Voters::create_empty();
    co_await voters.insert_all(count_to(4));
    co_await voters[1].call<&Voter::insert>(10);
    co_await voters[10].call<&Voter::insert>(11);
    co_await voters[10].destroy();
    CHECK(co_await error_awaiting(voters[11].call<&Voter::insert>(0)) == Has("it exists"));
    auto first = voters[0].call<&Voter::count>(1);
    co_await voters[1].call<&Voter::join_and_end>(1);
    co_await voters[11].call<&Voter::join>(1);
    CHECK(co_await error_awaiting(voters[11].call<&Voter::insert>(12)) ==
          Has("Voter[11] cannot insert", "allreduce(Tag{1})"));
    co_await voters.insert(20);
    co_await voters[2].destroy();
    voters[3].send<&Voter::join>(1);
    voters[20].send<&Voter::join>(1);
    CHECK(co_await first == 5);
    CHECK(co_await voters.reduce<&Voter::count>(op::sum, 2) == 16);
    voters.broadcast<&Voter::join>(3);
    co_await voters.destroy();
  });
}

TEST_CASE("misuse of a tagged collective or of gather gets a sentence") {
  everywhere(
      []() -> Task<> {
        const auto voters = Voters::create(3);
        const auto sparse = Voters::create_empty();
        co_await sparse.insert(0);
        co_await voters[0].call<&Voter::join>(4);
        CHECK(co_await error_awaiting(voters[0].call<&Voter::join>(4)) ==
              Has("Voter[0] cannot join allreduce(Tag{4}) again"));
        CHECK(co_await error_awaiting(voters[0].call<&Voter::in_section>(voters.section(
                  1, 3, 1))) == Has("Voter[0] cannot join scan(Tag{1})", "not a member"));
        CHECK(co_await error_awaiting(sparse[0].call<&Voter::letters_before>()) ==
              Has("a sparse array has no index order"));
        CHECK(co_await error_awaiting(voters[1].call<&Voter::scan_without_identity>()) ==
              Has("scan(Tag{3}) needs an operation with an identity()"));
        CHECK(error_of([] { scan(Tag{5}, op::sum, 1); }) == Has("main cannot join scan(Tag{5})"));
        CHECK(error_of([&] { sparse.gather<&Voter::index>(); }) == Has("gather a section"));
      },
      7);
}

TEST_CASE("the deadlock report names a tagged collective, and says how many have joined") {
  test::fails_with(
      Has("allreduce(Tag{9}) of Voter has been joined by 4 of 5 members", "Voter[0]",
          "has not joined", "Voter[1]", "waits for allreduce(Tag{9})"),
      []() -> Task<> { co_await Voters::create(5).section(1, 5, 1).call<&Voter::count>(9); });
  test::fails_with(Has("(Tag{2}) of a section of ", "joined by 2 of 3 members"), []() -> Task<> {
    const auto voters = Voters::create(5);
    co_await voters.section(0, 5, 4).call<&Voter::in_section>(voters.section(0, 5, 2));
  });
}

TEST_SUITE("alone") {
  TEST_CASE("a section's collective touches only its members' PEs, in few steps") {
    succeed(simulated(256, 0), []() -> Task<> {
      const auto delegates = Group<Delegate>::create();
      const auto voters = Voters::create(256);
      const auto team = voters.section(1, 256, 2);
      const auto received = [&]() -> Task<std::vector<std::uint64_t>> {
        co_await quiescence();
        std::vector<std::uint64_t> all;
        for (int pe = 0; pe < num_pes(); ++pe)
          all.push_back(co_await delegates[pe].call<&Delegate::received>());
        co_return all;
      };
      const auto before = co_await received();
      co_await team.call<&Voter::in_section>(team);
      const auto after = co_await received();
      for (int pe = 1; pe < num_pes(); ++pe) {
        // Besides the question: the call, which may be passed on to eight that answer, and for
        // three collectives four children and a parent.
        CHECK(after[pe] - before[pe] - 1 <= (pe % 2 == 0 ? 0 : 2 + 8 + (3 * 5)));
      }
    });
  }

  TEST_CASE("an open tagged collective cannot be saved, and the error names it") {
    succeed(simulated(3, 0), []() -> Task<> {
      const auto voters = Voters::create(3);
      voters[2].send<&Voter::join>(6);
      const std::string folder = scratch_folder();
      CHECK(co_await error_awaiting(checkpoint(folder, voters)) ==
            Has("allreduce(Tag{6}) of ", "is open, and cannot be saved"));
    });
  }

  TEST_CASE("two coroutines of one member in an untagged allreduce get one warning") {
    const auto wait = [](bool at_once) {
      return captured(stderr, [=] {
        succeed(simulated(2, 0), [=]() -> Task<> {
          const auto voters = Voters::create(2);
          for (int i = 0; i < 3; ++i) {
            voters[0].send<&Voter::wait_untagged>();
            if (!at_once) co_await voters[1].call<&Voter::wait_untagged>();
            co_await quiescence();
          }
        });
      });
    };
    CHECK(wait(false).empty());
    const std::string warning = wait(true);
    CHECK(warning == Has("two coroutines of one ", "Voter wait in allreduce", "Tag"));
    CHECK(std::ranges::count(warning, '\n') == 1);
  }
}

}  // namespace
