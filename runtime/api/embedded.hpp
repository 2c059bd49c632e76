// A job that lives inside an MPI program, and runs only when that program calls it.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>

#include "amulet/runtime/api/options.hpp"

namespace amulet::detail {

class Job;

class EmbeddedJob {
 public:
  EmbeddedJob(std::int64_t communicator, const Options& options);
  ~EmbeddedJob();

  /// Collective, unless it has ended already.
  void end();

  /// `start` must lead to one call of `task_done`.
  void run(const std::function<void()>& start);
  static void task_done();

 private:
  std::unique_ptr<Job> job_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

}  // namespace amulet::detail
