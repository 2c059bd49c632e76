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
      : job_(handle_of(communicator), options) {
    // MPI_Finalize starts by deleting this attribute, so the Runtime may still be in scope then.
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, &end_job, &key_, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key_, &job_);
  }
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime() {
    if (!mpi_is_running()) return;
    MPI_Comm_delete_attr(MPI_COMM_SELF, key_);
    MPI_Comm_free_keyval(&key_);
  }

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
    if constexpr (!std::is_void_v<Result>) return std::move(*result);
  }

 private:
  static bool mpi_is_running() {
    int started = 0;
    int ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started != 0 && ended == 0;
  }
  static MPI_Fint handle_of(MPI_Comm communicator) {
    if (!mpi_is_running())
      throw Error("a Runtime can be made only between MPI_Init and MPI_Finalize");
    return MPI_Comm_c2f(communicator);
  }
  static int end_job(MPI_Comm /*self*/, int /*key*/, void* job, void* /*unused*/) {
    static_cast<detail::EmbeddedJob*>(job)->end();
    return MPI_SUCCESS;
  }

  detail::EmbeddedJob job_;
  int key_ = MPI_KEYVAL_INVALID;
};

}  // namespace amulet
