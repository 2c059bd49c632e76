// with_mpi: the program's own MPI calls, in the middle of the runtime's traffic.
#include <amulet/external.hpp>
#include <amulet/with_mpi.hpp>

#include "tests/runtime/api/checks.hpp"

namespace with_mpi_test {
namespace {

using namespace amulet;
using namespace std::chrono_literals;
using namespace test;

int sum_over(MPI_Comm processes, int value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, processes);
  return value;
}

struct Caller : Branch<Caller> {
  /// Each process's last PE calls, so that it is not the first if there are two.
  static bool is_caller() { return (my_pe() + 1) % topology().pes_per_process() == 0; }

  Task<bool> sum_twice() const {
    if (!is_caller()) co_return true;
    const int own = topology().process_of(my_pe());
    const int count = topology().num_processes();
    // A process gets here only if messages flow while the earlier ones wait.
    if (own != 0) co_await my_array()[0].call<&Caller::echo>(std::vector<char>(100'000));
    const auto ranks = with_mpi([](MPI_Comm processes) {
      int rank = 0;
      MPI_Comm_rank(processes, &rank);
      return std::pair(rank, sum_over(processes, rank));
    });
    const auto ones = with_mpi([](MPI_Comm processes) { return sum_over(processes, 1); });
    const bool ranks_right = co_await ranks == std::pair(own, count * (count - 1) / 2);
    co_return co_await ones == count&& ranks_right;
  }
  Task<int> sum_by_polling() const {
    if (!is_caller()) co_return 0;
    int sum = 1;
    MPI_Request request = MPI_REQUEST_NULL;
    co_await with_mpi([&](MPI_Comm processes) {
      MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, processes, &request);
    });
    co_await until([&] {
      int done = 0;
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    });
    co_return sum;
  }
  Task<std::string> fail() const {
    if (!is_caller()) co_return "";
    co_return co_await error_awaiting(with_mpi([](MPI_Comm /*processes*/) { throw Error("x"); }));
  }
  Task<> chatter() const {
    for (int i = 0; i < 200; ++i) {
      co_await my_array()[i % num_pes()].call<&Caller::echo>(std::vector<char>(i * 500L));
    }
  }
  Task<> call_but_in(int absent) const {
    if (!is_caller() || topology().process_of(my_pe()) == absent) co_return;
    co_await with_mpi([](MPI_Comm processes) { return sum_over(processes, 1); });
  }
  std::vector<char> echo(std::vector<char> bytes) const { return bytes; }
};

/// MPI keeps memory until the process ends, and has threads that TSan cannot follow. Under mpirun
/// leaks are ignored. Elsewhere, the tests of `heat` start MPI without the sanitizers.
bool can_start_mpi() { return under_mpirun() || std::getenv("AMULET_TEST_FEWER_SEEDS") == nullptr; }

TEST_CASE("each process runs its function once all have one, while messages flow" *
          doctest::skip(!can_start_mpi())) {
  std::vector<Setup> all = setups(0);
  if (!under_mpirun()) all.push_back({{"+p3", "+ppn=3", "+simulate=1"}});
  for (const Setup& setup : all) {
    succeed(setup, []() -> Task<> {
      const int count = topology().num_processes();
      const auto callers = Group<Caller>::create();
      const Future<> traffic = callers.call<&Caller::chatter>();
      for (int round = 0; round < 5; ++round) {
        CHECK(co_await callers.reduce<&Caller::sum_twice>(op::logical_and));
        CHECK(co_await callers.reduce<&Caller::sum_by_polling>(op::sum) == count * count);
      }
      CHECK(co_await callers.reduce<&Caller::fail>(op::concat) == std::string(count, 'x'));
      co_await traffic;
    });
  }
}

TEST_CASE("a process that never calls with_mpi is named in the deadlock report" *
          doctest::skip(!under_mpirun())) {
  for (const int absent : {0, 1}) {
    fails_with(Has{"deadlock", fmt::format("process {}", absent), "has not called with_mpi",
                   "waits for with_mpi"},
               [&]() -> Task<> {
                 Group<Caller>::create().broadcast<&Caller::call_but_in>(absent);
                 co_await quiescence();
               });
  }
}

TEST_CASE("a job that ends while processes enter with_mpi does not hang" *
          doctest::skip(!under_mpirun())) {
  for (int delay = 0; delay < 10; ++delay) {
    const Ending ending = run_job(setups(0)[delay % 2 * 2L], [&]() -> Task<> {
      const auto callers = Group<Caller>::create();
      co_await callers.ready();
      callers.broadcast<&Caller::call_but_in>(-1);
      co_await sleep(delay * delay * 5us);
      quit(7);
    });
    CHECK(ending.code == 7);
  }
}

TEST_SUITE("alone") {
  TEST_CASE("with_mpi refuses several simulated processes") {
    succeed(simulated(2, 1), []() -> Task<> {
      CHECK(error_of([] { with_mpi([](MPI_Comm /*processes*/) {}); }) ==
            Has{"with_mpi needs real processes", "simulates 2"});
      co_return;
    });
  }
}

}  // namespace
}  // namespace with_mpi_test
