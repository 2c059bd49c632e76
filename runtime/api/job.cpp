// Builds a process's PEs, and runs them.
#include "amulet/runtime/api/job.hpp"

#include "amulet/runtime/machine/quiet_floats.hpp"
#include "amulet/runtime/machine/threads.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/migration.hpp"
#include "amulet/runtime/scheduler/message_log.hpp"

namespace amulet::detail {
namespace {

/// Its name is what errors and reports call the program's own task.
void main(Pe& pe, const Message& message) {
  pe.scheduler.enter(nullptr, pe.scheduler.handler(message.handler));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  (*reinterpret_cast<const std::function<void()>*>(message.target))();
  pe.scheduler.leave();
}

/// The calling thread is a PE for this long, and then none.
struct Visiting {
  explicit Visiting(Pe* pe) { set_current_pe(pe); }
  ~Visiting() { set_current_pe(nullptr); }
};

}  // namespace

Job::Job(Settings settings)
    : settings_(std::move(settings)), watchdog_(settings_.scheduler.if_stuck) {
  const QuietFloats quiet;
  if (current_pe != nullptr) throw Error("a job cannot be started from inside another");
  settings_.machine.digest = handlers_digest();
  machine_ = Machine::start(settings_.machine);
  const Topology& topology = machine_->topology();
  const bool simulated = settings_.machine.simulate.has_value();
  settings_.scheduler.bundles_expected =
      topology.num_processes() > 1 && (settings_.machine.mpi_only || topology.num_hosts() > 1);
  for (const auto& extension : settings_.extensions) extension->prepare(*machine_);
  const UsedIds used = UsedIds::agree(*machine_);
  const PeSerials serials(machine_->first_pe(), machine_->local_pes());
  helpers_.emplace(topology.pes_per_process(), machine_->spare_cpus());
  if (machine_->bells().size() > 1) loops_.emplace(machine_->first_pe(), machine_->bells());
  for (int i = 0; i < machine_->local_pes(); ++i) {
    const int rank = machine_->first_pe() + i;
    if (i % topology.pes_per_process() == 0) {
      processes_.push_back({topology, settings_.scheduler, simulated, serials, watchdog_,
                            &machine_->mpi(), &*helpers_, loops_ ? &*loops_ : nullptr});
    }
    equip(*pes_.emplace_back(
              std::make_unique<Pe>(rank, processes_.back(), machine_->transport(rank))),
          used);
  }
}

Job::~Job() {
  if (helpers_) helpers_->stop();
  // A process's first PE holds what the others share.
  while (!pes_.empty()) pes_.pop_back();
}

void Job::equip(Pe& pe, const UsedIds& used) const {
  const Visiting visiting(&pe);
  pe.add_service<Collections>(settings_.objects);
  used.apply_to(pe);
  if (settings_.scheduler.chaos) pe.add_service<ForcedMigrations>();
  if (settings_.log_messages) pe.add_service<MessageLog>();
  for (const auto& extension : settings_.extensions) extension->equip(pe);
}

std::optional<Outcome> Job::run(Start where, const std::function<void()>& start) {
  if (current_pe != nullptr) throw Error("a job cannot be run from inside a method or a task");
  std::vector<Worker*> workers;
  for (const std::unique_ptr<Pe>& pe : pes_) {
    workers.push_back(&pe->scheduler);
    const int period = where == Start::on_first_pe ? pe->num_pes : pe->topology().pes_per_process();
    if (pe->rank % period != 0) continue;
    pe->outbox.send(pe->rank, {.handler = handler_of<Raw<&main>>.id,
                               .target = reinterpret_cast<std::uintptr_t>(&start)});
  }
  const Visiting visiting(pes_.front().get());
  const SignalStack signal_stack;
  machine_->run(workers);
  const std::optional<Outcome>& outcome = pes_.front()->service<Shutdown>().outcome();
  if (outcome) end_offloads(*outcome);
  printed_error_ = watchdog_.stop();
  for (const std::unique_ptr<Pe>& pe : pes_) UsedIds::note(*pe);
  return outcome;
}

/// After an error the processes wait for each other here, where a watchdog still runs.
void Job::end_offloads(const Outcome& outcome) {
  watchdog_.await_offloads();
  helpers_->stop();
  if (outcome.error.empty()) return;
  machine_->gather({});
  machine_->broadcast({});
}

Outcome Job::finish(Outcome outcome) {
  const QuietFloats quiet;
  for (const auto& extension : settings_.extensions) {
    try {
      extension->finish(*machine_, pes_, outcome);
    } catch (const Error& error) {
      if (!outcome.error.empty()) outcome.error += '\n' + std::string(error.what());
      outcome.merge({1, error.what()});
    }
  }
  return outcome;
}

Outcome Job::run_to_end(const std::function<void()>& start) {
  return finish(run(Start::on_first_pe, start).value_or(Outcome{}));
}

}  // namespace amulet::detail
