// <amulet/with_mpi.hpp>: calling an MPI library in the middle of a job. See docs/external.md.
#pragma once

#include <mpi.h>

#include <concepts>
#include <type_traits>
#include <utility>

#include "amulet/amulet.hpp"
#include "amulet/runtime/process/errand.hpp"

namespace amulet {

/// Call it once in every process, on any PE. When all have, each runs `function` on that PE while
/// the runtime keeps out of MPI, and gets its own result or exception. A process's rank in the
/// communicator is its number. The communicator is the same each time, and lasts as the job does.
template <std::invocable<MPI_Comm> Function>
auto with_mpi(Function function) {
  static_assert(!detail::is_task<std::invoke_result_t<Function&, MPI_Comm>>,
                "amulet: the function given to with_mpi cannot be a coroutine.");
  return detail::start_errand(detail::start_with_mpi, "with_mpi",
                              [function = std::move(function)](std::int64_t handle) mutable {
                                return function(MPI_Comm_f2c(static_cast<MPI_Fint>(handle)));
                              });
}

}  // namespace amulet
