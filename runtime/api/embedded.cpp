// Runs an embedded job until its tasks have returned and it is quiet.
#include "amulet/runtime/api/embedded.hpp"

#include <fmt/core.h>

#include "amulet/runtime/api/job.hpp"
#include "amulet/runtime/scheduler/quiescence.hpp"

namespace amulet::detail {

EmbeddedJob::EmbeddedJob(std::int64_t communicator, const Options& options) {
  Settings settings = parse_flags(words_of(options));
  if (settings.machine.simulate) throw Error("+simulate cannot be used inside an MPI program");
  if (!settings.help.empty()) throw Error(settings.help);
  settings.machine.communicator = communicator;
  job_ = std::make_unique<Job>(std::move(settings));
}

EmbeddedJob::~EmbeddedJob() {
  if (!job_) return;
  const Outcome outcome = job_->finish({});
  if (!outcome.error.empty()) fmt::print(stderr, "amulet: {}\n", outcome.error);
}

void EmbeddedJob::run(const std::function<void()>& start) {
  if (!job_) throw Error("this Runtime has ended, after an error or a call of quit");
  std::optional<Outcome> outcome = job_->run(Job::Start::in_each_process, start);
  if (!outcome) return;
  outcome = job_->finish(*outcome);
  job_.reset();
  throw Error(outcome->error.empty() ? fmt::format("quit({}) ended the Runtime", outcome->code)
                                     : outcome->error);
}

void EmbeddedJob::task_done() { announce_task_done(); }

}  // namespace amulet::detail
