// mpi_bench WORKLOAD NUMBER...: what plain MPI takes, on two processes, for the workloads it has.
#include <fmt/core.h>
#include <mpi.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

int rank = 0;

template <class Work>
double nanoseconds_each(std::int64_t count, const Work& work) {
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  work();
  return (MPI_Wtime() - start) * 1e9 / static_cast<double>(count);
}

double pingpong(int bytes, std::int64_t trips) {
  std::vector<char> ball(bytes, 1);
  const auto play = [&](std::int64_t count) {
    for (std::int64_t hit = 0; hit < 2 * count; ++hit) {
      if (hit % 2 == rank) {
        MPI_Send(ball.data(), bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
      } else {
        MPI_Recv(ball.data(), bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      }
    }
  };
  play(100);
  return nanoseconds_each(2 * trips, [&] { play(trips); });
}

/// Bulk-synchronous, and packed by hand.
double flood(std::uint64_t buckets, std::int64_t count) {
  using Update = std::array<std::uint64_t, 2>;
  constexpr int kBatch = 4096;
  std::vector<std::uint64_t> table(buckets);
  std::vector<std::vector<Update>> batches(3, std::vector<Update>(kBatch));  // The last receives.
  std::uint64_t random = 88172645463325252UL + rank;
  std::uint64_t check = 0;
  const double each = nanoseconds_each(count, [&] {
    for (std::int64_t left = count; left > 0; left -= kBatch) {
      std::array<int, 3> used{};
      for (std::int64_t i = std::min<std::int64_t>(left, kBatch); i > 0; --i) {
        random ^= random << 13;
        random ^= random >> 7;
        random ^= random << 17;
        const int to = random % buckets >= buckets / 2 ? 1 : 0;
        batches[to][used[to]++] = {random, 1};
        check ^= random + 1;
      }
      MPI_Status status;
      MPI_Sendrecv(batches[1 - rank].data(), 2 * used[1 - rank], MPI_UINT64_T, 1 - rank, 0,
                   batches[2].data(), 2 * kBatch, MPI_UINT64_T, 1 - rank, 0, MPI_COMM_WORLD,
                   &status);
      MPI_Get_count(&status, MPI_UINT64_T, &used[2]);
      used[2] /= 2;
      for (const int batch : {rank, 2}) {
        for (int i = 0; i < used[batch]; ++i) {
          const auto [key, value] = batches[batch][i];
          table[key % buckets] ^= key + value;
        }
      }
    }
  });
  for (const std::uint64_t entry : table) check ^= entry;
  MPI_Allreduce(MPI_IN_PLACE, &check, 1, MPI_UINT64_T, MPI_BXOR, MPI_COMM_WORLD);
  if (check != 0) MPI_Abort(MPI_COMM_WORLD, 1);
  return each;
}

double allreduce(std::int64_t rounds) {
  return nanoseconds_each(rounds, [&] {
    for (std::int64_t round = 0; round < rounds; ++round) {
      double sum = 1;
      MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
  });
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const bool usable = argc == 4 && size == 2 && std::atoi(argv[2]) > 0 && std::atoi(argv[3]) > 0;
  const std::string_view workload = usable ? argv[1] : "";
  const auto report = [&](double value, std::string_view unit) {
    if (rank == 0) fmt::print("RESULT {} {:.1f} {}\n", workload, value, unit);
  };
  int code = 0;
  if (workload == "pingpong") {
    report(pingpong(std::atoi(argv[2]), std::atoi(argv[3])), "ns/one-way");
  } else if (workload == "flood") {
    report(flood(std::atoi(argv[2]), std::atoi(argv[3])), "ns/message/PE");
  } else if (workload == "allreduce" && std::atoi(argv[2]) == 2) {
    report(allreduce(std::atoi(argv[3])), "ns/round");
  } else {
    code = 2;
    if (rank == 0) {
      fmt::print(stderr,
                 "mpi_bench needs two processes, and one of: pingpong BYTES TRIPS, "
                 "flood ELEMENTS MESSAGES, allreduce 2 ROUNDS\n");
    }
  }
  MPI_Finalize();
  return code;
}
