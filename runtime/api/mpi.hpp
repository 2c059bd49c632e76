// Runtime: Amulet as a library inside an MPI program. Included as <amulet/mpi.hpp>.
#pragma once

#include <mpi.h>

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

#include "amulet/amulet.hpp"
#include "amulet/runtime/api/embedded.hpp"

namespace amulet {

/// Its constructor, `run_each` and its destructor are collective over the communicator. It talks on
/// a duplicate, and never finalizes MPI. More than one PE a rank needs MPI_THREAD_SERIALIZED.
class Runtime {
 public:
  explicit Runtime(MPI_Comm communicator, const Options& options = {})
      : job_(MPI_Comm_c2f(communicator), options) {}

  /// Runs `function(args...)`, a coroutine or not, on the first PE of each rank, and returns its
  /// result there once all have ended and no message is left. Objects live on between calls. An
  /// error, a deadlock or `quit` throws on every rank, and ends the Runtime.
  template <class Function, class... Args>
  auto run_each(Function&& function, Args&&... args) {
    using Returned = std::invoke_result_t<Function&, Args...>;
    using Result = typename std::conditional_t<detail::is_task<Returned>, Returned,
                                               Future<std::decay_t<Returned>>>::value_type;
    std::optional<detail::Storable<Result>> result;
    const auto keep = [&](const auto& produce) {
      if constexpr (std::is_void_v<Result>) {
        produce();
      } else {
        result.emplace(produce());
      }
      detail::EmbeddedJob::task_done();
    };
    const auto call = [&] { return std::invoke(function, std::forward<Args>(args)...); };
    job_.run([&] {
      if constexpr (detail::is_task<Returned>) {
        detail::start_root(call(), keep);
      } else {
        keep(call);
      }
    });
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): run throws unless the task has returned.
    if constexpr (!std::is_void_v<Result>) return std::move(*result);
  }

 private:
  detail::EmbeddedJob job_;
};

}  // namespace amulet
