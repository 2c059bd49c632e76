// A whole program's run, from flags to exit code.
#include "amulet/runtime/api/run.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "amulet/runtime/api/job.hpp"
#include "amulet/runtime/machine/launcher_link.hpp"

namespace amulet {
namespace detail {
namespace {

constexpr int kCouldNotStart = 2;

void complain(std::string_view text) { fmt::print(stderr, "amulet: {}\n", text); }

/// A shell sees only the low byte, and a failure must not read as success.
int exit_code(int code) { return code != 0 && code % 256 == 0 ? 1 : code; }

}  // namespace

int run_program(const Options& options, const StartMain& start) try {
  Settings settings = parse_flags(words_of(options));
  if (!settings.help.empty()) {
    fmt::print("{}", settings.help);
    return 0;
  }
  const bool simulated = settings.machine.simulate.has_value();
  Job job(std::move(settings));
  const Topology& topology = job.machine().topology();
  LauncherLink link(topology.process_of(job.machine().first_pe()),
                    simulated ? 1 : topology.num_processes());
  const Outcome outcome = job.run_to_end([&] { start(options.arguments()); });
  if (!outcome.error.empty() && job.is_first_process()) complain(outcome.error);
  link.finished(exit_code(outcome.code));
  return exit_code(outcome.code);
} catch (const Error& error) {
  complain(error.what());
  return kCouldNotStart;
}

int run_program(int argc, const char* const* argv, const StartMain& start) try {
  return run_program(Options(argc, argv), start);
} catch (const Error& error) {
  complain(error.what());
  return kCouldNotStart;
}

}  // namespace detail

void quit(int code) { detail::this_pe().service<detail::Shutdown>().request(code); }

int my_pe() { return detail::this_pe().rank; }

int num_pes() { return detail::this_pe().num_pes; }

const Topology& topology() { return detail::this_pe().topology(); }

}  // namespace amulet
