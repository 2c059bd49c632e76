// Runtime and run_each, inside a program that calls MPI itself.
#include <amulet/mpi.hpp>
#include <memory>

#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;

struct Tally : Element<Tally> {
  void pup(auto& p) { p | total; }
  void add(int more) { total += more; }
  void add_along(int more) {
    total += more;
    if (my_index() + 1 < my_array().shape())
      my_array()[my_index() + 1].send<&Tally::add_along>(more);
  }
  int get() const { return total; }
  int total = 0;
};

/// An MPI program's own view of a communicator.
struct Ranks {
  explicit Ranks(MPI_Comm comm) : comm(comm) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
  }

  Array<Tally> from_first(const Array<Tally>& tallies) const {
    std::vector<std::byte> bytes = pack(tallies);
    int count = static_cast<int>(bytes.size());
    MPI_Bcast(&count, 1, MPI_INT, 0, comm);
    bytes.resize(count);
    MPI_Bcast(bytes.data(), count, MPI_BYTE, 0, comm);
    return unpack<Array<Tally>>(bytes);
  }

  MPI_Comm comm;
  int rank = 0;
  int size = 0;
};

Ranks world() {
  // The first job starts MPI.
  static const Ending first = run_job({{"+ppn=1"}}, []() -> Task<> { co_return; });
  return Ranks(MPI_COMM_WORLD);
}

Options options_with(std::vector<std::string> words) {
  if (std::getenv("AMULET_TEST_FLAGS") != nullptr) words.emplace_back("+transport=mpi");
  return Options(words);
}

Task<int> total_of(Array<Tally> tallies) {
  co_return co_await tallies.reduce<&Tally::get>(op::sum);
}

Array<Tally> make_tallies(Runtime& runtime, const Ranks& ranks) {
  return ranks.from_first(
      runtime.run_each([] { return my_pe() == 0 ? Array<Tally>::create(10) : Array<Tally>(); }));
}

TEST_SUITE("embedded" * doctest::skip(!under_mpirun())) {
  TEST_CASE("run_each runs on every rank, returns once all is quiet, and keeps objects alive") {
    const Ranks ranks = world();
    for (const Words& words : {Words{}, Words{"+ppn=2"}, Words{"+ppn=2", "+chaos=3"}}) {
      Runtime runtime(ranks.comm, options_with(words));
      CHECK(runtime.run_each(my_pe) == ranks.rank * (words.empty() ? 1 : 2));
      const Array<Tally> tallies = make_tallies(runtime, ranks);
      for (int call = 1; call <= 20; ++call) {
        runtime.run_each([&](int more) { tallies[0].send<&Tally::add_along>(more); },
                         ranks.rank + 1);
        CHECK(runtime.run_each(total_of, tallies) == call * 5 * ranks.size * (ranks.size + 1));
      }
      const auto boxed = runtime.run_each(
          [](std::unique_ptr<int> box) -> Task<std::unique_ptr<int>> {
            co_await quiescence();
            co_return box;
          },
          std::make_unique<int>(ranks.rank));
      CHECK(*boxed == ranks.rank);
    }
    int finalized = 1;
    MPI_Finalized(&finalized);
    CHECK(finalized == 0);
  }

  TEST_CASE("an error, a deadlock or quit on one rank throws on all, and ends the Runtime") {
    const Ranks ranks = world();
    const auto ending_of = [&](const Program& on_last_rank) {
      Runtime runtime(ranks.comm, options_with({}));
      const std::string error = error_of([&] {
        runtime.run_each([&]() -> Task<> {
          if (my_pe() == last_pe()) co_await on_last_rank();
        });
      });
      CHECK(error_of([&] { runtime.run_each([] {}); }) == Has{"this Runtime has ended"});
      return error;
    };
    CHECK(ending_of([]() -> Task<> { throw std::runtime_error("no luck"); }) ==
          Has{fmt::format("error on PE {}", ranks.size - 1), "no luck"});
    CHECK(ending_of([]() -> Task<> { co_await for_ever(); }) ==
          Has{"deadlock", fmt::format("on PE {} waits for a Promise", ranks.size - 1)});
    CHECK(ending_of([]() -> Task<> { co_return quit(3); }) == "quit(3) ended the Runtime");
    CHECK(error_of([] { Runtime(MPI_COMM_WORLD, {"+simulate=1"}); }) == Has{"+simulate cannot"});
    CHECK(error_of([] { Runtime{MPI_COMM_NULL}; }) == Has{"MPI_COMM_NULL"});
  }

  TEST_CASE("runtimes on disjoint communicators coexist with the program's own messages") {
    const Ranks all = world();
    const int side = all.rank % 2;
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm bridge = MPI_COMM_NULL;
    MPI_Comm_split(all.comm, side, all.rank, &half);
    MPI_Intercomm_create(half, 0, all.comm, 1 - side, 99, &bridge);
    const Ranks ranks(half);
    CHECK(error_of([&] { Runtime{bridge}; }) == Has{"intercommunicator"});

    // A wildcard receive on each would catch any stray message of the runtimes.
    std::array<int, 2> got{-1, -1};
    std::array<MPI_Request, 2> receives{};
    MPI_Irecv(&got[0], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, all.comm, &receives[0]);
    MPI_Irecv(&got[1], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &receives[1]);
    {
      Runtime runtime(half, options_with({}));
      const Array<Tally> tallies = make_tallies(runtime, ranks);
      // Each side adds to its own tallies the other side's last total for each element.
      std::array expected{1, 2};
      int theirs = expected[side];
      for (int step = 0; step < 5; ++step) {
        const int mine = runtime.run_each([&]() -> Task<int> {
          if (my_pe() != 0) co_return 0;
          co_await tallies.call<&Tally::add>(theirs);
          co_return co_await total_of(tallies) / 10;
        });
        if (ranks.rank != 0) continue;
        CHECK(mine == expected[side]);
        MPI_Sendrecv(&mine, 1, MPI_INT, 0, step, &theirs, 1, MPI_INT, 0, step, bridge,
                     MPI_STATUS_IGNORE);
        expected.fill(expected[0] + expected[1]);
      }
      runtime.run_each([&] {
        MPI_Send(&all.rank, 1, MPI_INT, (all.rank + 1) % all.size, 0, all.comm);
        MPI_Send(&ranks.rank, 1, MPI_INT, (ranks.rank + 1) % ranks.size, 1, half);
      });
    }
    MPI_Waitall(2, receives.data(), MPI_STATUSES_IGNORE);
    CHECK(got[0] == (all.rank + all.size - 1) % all.size);
    CHECK(got[1] == (ranks.rank + ranks.size - 1) % ranks.size);
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&half);
  }

  TEST_CASE("two runtimes on the same ranks take turns") {
    const Ranks ranks = world();
    Runtime first(ranks.comm, options_with({}));
    Runtime second(ranks.comm, options_with({"+ppn=2"}));
    const Array<Tally> ones = make_tallies(first, ranks);
    const Array<Tally> twos = make_tallies(second, ranks);
    for (int turn = 1; turn <= 3; ++turn) {
      first.run_each([&] { ones.broadcast<&Tally::add>(1); });
      second.run_each([&] { twos.broadcast<&Tally::add>(2); });
      CHECK(first.run_each(total_of, ones) == 10 * turn * ranks.size);
      CHECK(second.run_each(total_of, twos) == 20 * turn * ranks.size);
    }
  }
}

TEST_CASE("a Runtime cannot be made before MPI_Init" * doctest::skip(under_mpirun())) {
  CHECK(error_of([] { Runtime{MPI_COMM_WORLD}; }) == Has{"between MPI_Init and MPI_Finalize"});
}

// Each of these ends MPI, and so has a job to itself.
TEST_SUITE("last" * doctest::skip()) {
  TEST_CASE("finalize may come while a Runtime is in scope") {
    const Ranks ranks = world();
    Runtime runtime(ranks.comm);
    CHECK(runtime.run_each(total_of, make_tallies(runtime, ranks)) == 0);
    MPI_Finalize();
    CHECK(error_of([&] { runtime.run_each([] {}); }) == Has{"this Runtime has ended"});
  }

  TEST_CASE("unwinding on one rank reaches its handler") {
    const Ranks ranks = world();
    try {
      const Runtime runtime(ranks.comm);
      if (ranks.rank == 0) throw std::runtime_error("the program's own trouble");
      MPI_Barrier(ranks.comm);
    } catch (const std::exception& error) {
      fmt::print(stderr, "caught {}\n", error.what());
      std::_Exit(1);  // MPI_Abort may end the job before the line has been passed on.
    }
  }
}

}  // namespace
