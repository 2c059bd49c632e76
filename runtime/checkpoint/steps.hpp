// Runs one step of a checkpoint or a restore on every PE, and gathers what each has to say.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "amulet/runtime/checkpoint/format.hpp"
#include "amulet/runtime/messages/handlers.hpp"
#include "amulet/runtime/tasks/task.hpp"

namespace amulet::detail {

struct StepReport {
  /// It keeps only the first few, and no repeats.
  void add_problem(std::string problem);
  void merge(StepReport& other);

  std::vector<std::string> problems;
  std::uint64_t problems_left_out = 0;
  bool stop_requested = false;
  stored::Manifest manifest;  ///< The pieces that these PEs know.
};

/// An exception from it becomes one of the report's problems.
using Step = void (*)(Pe&, Bytes order, StepReport&);

template <Step Function>
struct StepEntry {
  using Label = Named<Function>;
  static constexpr HandlerKind kind = HandlerKind::runtime;
  static constexpr Step table = Function;
};

/// Throws an Error that lists the problems, if there are any. One runs at a time for each caller.
Task<StepReport> run_step(const Handler& step, stored::Octets order);

template <Step Function>
Task<StepReport> on_every_pe(stored::Octets order = {}) {
  return run_step(handler_of<StepEntry<Function>>, std::move(order));
}

}  // namespace amulet::detail
