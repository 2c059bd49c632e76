// The simulator against the times of real processes that docs/strategies.md records.
#include <boost/algorithm/string.hpp>
#include <fstream>
#include <map>

#include "amulet/runtime/api/settings.hpp"
#include "apps/bench/exchange_pattern.hpp"
#include "apps/bench/workload.hpp"
#include "tests/comlib/support.hpp"

namespace {

/// Microseconds a round, by the pattern's arguments and then by kind.
using RecordedTimes = std::map<std::string, std::map<std::string, double>>;

std::vector<std::string> cells_of(const std::string& line) {
  std::vector<std::string> cells;
  boost::split(cells, boost::erase_all_copy(line, "`"), boost::is_any_of("|"));
  for (std::string& cell : cells) boost::trim(cell);
  return {cells.begin() + 1, cells.end() - 1};
}

/// The fixed choices of the table whose first cell starts with `title`.
RecordedTimes recorded_times(const std::string& title) {
  std::ifstream page("docs/strategies.md");
  std::string line;
  while (std::getline(page, line) && !line.starts_with("| " + title)) {
  }
  REQUIRE(page);
  const std::vector<std::string> patterns = cells_of(line);
  RecordedTimes times;
  std::getline(page, line);
  while (std::getline(page, line) && line.starts_with("| ")) {
    const std::vector<std::string> cells = cells_of(line);
    if (cells[0] == "MPI" || cells[0].starts_with("auto")) continue;
    for (std::size_t i = 1; i < cells.size(); ++i) {
      if (cells[i].empty()) continue;
      times[patterns.at(i)][cells[0] == "No strategy" ? "none" : cells[0]] =
          std::stod(boost::erase_all_copy(cells[i], ","));
    }
  }
  return times;
}

/// Processes on one host with two cores, which talk over TCP.
double modelled_time(int pes, double bytes_per_second, const std::string& arguments,
                     const std::string& kind) {
  using namespace std::chrono_literals;
  const test::Setup setup{
      {"+simulate=1", fmt::format("+p{}", pes), fmt::format("+ppn={}", pes), "+via=x=" + kind},
      [&](amulet::detail::Settings& settings) {
        settings.machine.network = {.overhead = 13us,
                                    .latency_within_host = 10us,
                                    .bytes_per_second = bytes_per_second,
                                    .seconds_per_sent_byte = 0.65e-9,
                                    .cpus = 2};
      }};
  const std::map<std::string, bench::Pattern> patterns{{"alltoall", bench::Pattern::alltoall},
                                                       {"broadcast", bench::Pattern::broadcast},
                                                       {"random", bench::Pattern::random}};
  const std::size_t gap = arguments.find(' ');
  const bench::Numbers numbers{static_cast<int>(patterns.at(arguments.substr(0, gap))),
                               static_cast<int>(bench::Carriage::via),
                               std::stoi(arguments.substr(gap)), 2};
  const std::string result = test::succeed(setup, [&] { return bench::exchange(numbers); });
  return std::stod(result.substr(std::string_view("RESULT exchange").size())) / 1000;
}

void check_ranking(const std::string& title, int pes, double bytes_per_second) {
  constexpr double kBeyondNoise = 1.5;
  int compared = 0;
  for (const auto& [arguments, real] : recorded_times(title)) {
    std::map<std::string, double> modelled;
    for (const auto& [kind, time] : real) {
      modelled[kind] = modelled_time(pes, bytes_per_second, arguments, kind);
    }
    for (const auto& [winner, short_time] : real) {
      for (const auto& [loser, long_time] : real) {
        if (long_time < kBeyondNoise * short_time) continue;
        INFO(fmt::format("{}, {}: {} really beats {}", title, arguments, winner, loser));
        CHECK(modelled[winner] < modelled[loser]);
        ++compared;
      }
    }
  }
  CHECK(compared >= 10);
}

TEST_CASE("the simulator ranks the kinds as real runs do" * doctest::skip(test::under_mpirun())) {
  check_ranking("Loopback", 16, 10e9);
  check_ranking("Links", 8, 400e6 / 8);
}

}  // namespace
