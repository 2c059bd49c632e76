// bench WORKLOAD NUMBER...: runs one workload, checks its answer, and prints what it took.
#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <string>

#include "apps/bench/workload.hpp"

namespace {

struct Workload {
  std::string_view name;
  std::string_view parameters;  ///< Those in lower case may be 0.
  amulet::Task<> (*run)(bench::Numbers);
};

constexpr std::array kWorkloads{
    Workload{"ring", "ELEMENTS LAPS", bench::ring},
    Workload{"pingpong", "bytes TRIPS", bench::pingpong},
    Workload{"flood", "ELEMENTS MESSAGES", bench::flood},
    Workload{"allreduce", "ELEMENTS ROUNDS", bench::allreduce},
    Workload{"broadcast", "ELEMENTS BYTES ROUNDS", bench::broadcast},
    Workload{"stencil", "ELEMENTS STEPS work", bench::stencil},
    Workload{"migrate", "ELEMENTS MOVES bytes", bench::migrate},
    Workload{"create", "ELEMENTS", bench::create},
    Workload{"fib", "N", bench::fib},
};

int usage(std::string_view problem) {
  fmt::print(stderr, "bench: {}\nThe workloads are:\n", problem);
  for (const Workload& each : kWorkloads)
    fmt::print(stderr, "  {} {}\n", each.name, each.parameters);
  return 2;
}

amulet::Task<int> run_workload(amulet::Arguments args) {
  if (args.empty()) co_return usage("name a workload");
  const auto* workload = std::ranges::find(kWorkloads, args[0], &Workload::name);
  if (workload == kWorkloads.end()) co_return usage(fmt::format("no workload \"{}\"", args[0]));
  std::string_view parameters = workload->parameters;
  if (std::ssize(args) != std::ranges::count(parameters, ' ') + 2) {
    co_return usage(fmt::format("{} takes {}", workload->name, parameters));
  }
  bench::Numbers numbers;
  for (const std::string_view word : std::span(args).subspan(1)) {
    const int least = parameters.front() >= 'a' ? 0 : 1;
    parameters.remove_prefix(parameters.find(' ') + 1);
    int value = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
    if (error != std::errc{} || end != word.end() || value < least) {
      co_return usage(fmt::format("\"{}\" is no whole number from {} to {}", word, least, INT_MAX));
    }
    numbers.push_back(value);
  }
  co_await workload->run(numbers);
  co_return 0;
}

}  // namespace

int main(int argc, char** argv) { return amulet::run(argc, argv, run_workload); }
