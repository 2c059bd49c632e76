// Starts and ends a program, and tells it where it runs.
#pragma once

#include <functional>
#include <type_traits>
#include <utility>

#include "amulet/runtime/api/options.hpp"
#include "amulet/runtime/api/outlets.hpp"
#include "amulet/runtime/machine/topology.hpp"

namespace amulet {

/// Ends the job with this exit code. The calling method runs on to its end; no other starts on this
/// PE, and soon none does anywhere. Everything printed until then comes out.
void quit(int code = 0);

int my_pe();
int num_pes();
const Topology& topology();

namespace detail {

using StartMain = std::function<void(const Arguments&)>;

/// Runs `task` with no object, and gives `outlet` its result.
template <class R, class Outlet>
void start_root(Task<R> task, const Outlet& outlet) {
  (new MethodActivity<R, int, Outlet>([] { return 0; }, outlet))->run(std::move(task));
}

template <class Main>
StartMain starter_of(Main& main) {
  return [&main](const Arguments& arguments) {
    const auto call = [&] {
      if constexpr (std::is_invocable_v<Main&, const Arguments&>) {
        return main(arguments);
      } else {
        return main();
      }
    };
    using Returned = decltype(call());
    static_assert(std::is_same_v<Returned, Task<int>> || std::is_same_v<Returned, Task<void>>,
                  "amulet: run needs a function that returns Task<int> or Task<>.");
    if constexpr (std::is_same_v<Returned, Task<int>>) {
      start_root(call(), [](const auto& produce) { quit(produce()); });
    } else if constexpr (std::is_same_v<Returned, Task<void>>) {
      start_root(call(), [](const auto& produce) {
        produce();
        quit();
      });
    }
  };
}

int run_program(const Options& options, const StartMain& start);
int run_program(int argc, const char* const* argv, const StartMain& start);

}  // namespace detail

/// Runs `main`, which takes Arguments or nothing, once, on PE 0. The job ends when it does, without
/// waiting for other messages. Returns the exit code: main's result, 1 after an error or a
/// deadlock, or 2 if the job could not start.
template <class Main>
int run(int argc, const char* const* argv, Main&& main) {
  return detail::run_program(argc, argv, detail::starter_of(main));
}

/// The same with options made in code, as a test would. It may be called again.
template <class Main>
int run(const Options& options, Main&& main) {
  return detail::run_program(options, detail::starter_of(main));
}

}  // namespace amulet
