// bench WORKLOAD ARGUMENT...: runs one workload, checks its answer, and prints what it took.
#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <string>
#include <vector>

#include "apps/bench/workload.hpp"

namespace {

struct Workload {
  std::string_view name;
  /// A number in lower case may be 0. Words joined by | are a list of choices.
  std::string_view parameters;
  amulet::Task<> (*run)(bench::Numbers);
};

constexpr std::array kWorkloads{
    Workload{"ring", "ELEMENTS LAPS", bench::ring},
    Workload{"pingpong", "bytes TRIPS", bench::pingpong},
    Workload{"flood", "ELEMENTS MESSAGES", bench::flood},
    Workload{"allreduce", "ELEMENTS ROUNDS", bench::allreduce},
    Workload{"agree", "untagged|tagged ELEMENTS ROUNDS", bench::agree},
    Workload{"broadcast", "ELEMENTS BYTES ROUNDS", bench::broadcast},
    Workload{"stencil", "ELEMENTS STEPS work", bench::stencil},
    Workload{"halo", "dense|sparse|moved|priority|reduce|all N DOUBLES STEPS", bench::halo},
    Workload{"costs",
             "plain|sparse|priority|priorities|call|streaming|each_to_many|scoped MESSAGES",
             bench::costs},
    Workload{"exchange", "alltoall|broadcast|random plain|via|awaited SIZE ROUNDS",
             bench::exchange},
    Workload{"migrate", "ELEMENTS MOVES bytes", bench::migrate},
    Workload{"create", "ELEMENTS", bench::create},
    Workload{"fib", "N", bench::fib},
    Workload{"loop", "idle|busy|plain ITEMS ROUNDS", bench::loop},
    Workload{"wake", "ROUNDS", bench::wake},
    Workload{"hits", "GETS", bench::hits},
    Workload{"points", "MOVE_POINTS", bench::points},
};

int usage(std::string_view problem) {
  fmt::print(stderr, "bench: {}\nThe workloads are:\n", problem);
  for (const Workload& each : kWorkloads)
    fmt::print(stderr, "  {} {}\n", each.name, each.parameters);
  return 2;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  for (std::size_t start = 0; start < text.size(); start += words.back().size() + 1) {
    words.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return words;
}

amulet::Task<int> run_workload(amulet::Arguments args) {
  if (args.empty()) co_return usage("name a workload");
  const auto* workload = std::ranges::find(kWorkloads, args[0], &Workload::name);
  if (workload == kWorkloads.end()) co_return usage(fmt::format("no workload \"{}\"", args[0]));
  const auto parameters = split(workload->parameters, ' ');
  if (args.size() != parameters.size() + 1) {
    co_return usage(fmt::format("{} takes {}", workload->name, workload->parameters));
  }
  bench::Numbers numbers;
  for (const std::string_view word : std::span(args).subspan(1)) {
    const std::string_view parameter = parameters[numbers.size()];
    if (const auto choices = split(parameter, '|'); choices.size() > 1) {
      const auto chosen = std::ranges::find(choices, word);
      if (chosen == choices.end())
        co_return usage(fmt::format("\"{}\" is none of {}", word, parameter));
      numbers.push_back(chosen - choices.begin());
      continue;
    }
    const int least = parameter.front() >= 'a' ? 0 : 1;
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
