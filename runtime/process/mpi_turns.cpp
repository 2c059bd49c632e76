// Runs the functions given to `with_mpi`, each once every process has one.
//
// A process's first PE queues its calls. It tells its parent in a tree of processes when it has a
// call and its children have said the same. The root then sends the word to start down the tree. A
// process speaks of its next call only when its last has run, so one turn is under way at a time.
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>

#include "amulet/runtime/control/deadlock.hpp"
#include "amulet/runtime/control/sweep.hpp"
#include "amulet/runtime/machine/mpi_access.hpp"
#include "amulet/runtime/process/outside.hpp"

namespace amulet::detail {
namespace {

constexpr int kProcessFanout = 8;

/// What traces call the time in the user's function.
void with_mpi() {}
struct InMpi {
  using Label = Named<&with_mpi>;
  static constexpr HandlerKind kind = HandlerKind::runtime;
};

class MpiTurns final : public Service {
 public:
  explicit MpiTurns(Pe& pe)
      : pe_(pe),
        process_(pe.topology().process_of(pe.rank)),
        first_child_((process_ * kProcessFanout) + 1),
        children_(std::clamp(pe.topology().num_processes() - first_child_, 0, kProcessFanout)) {}

  void call(FutureBase& state, std::unique_ptr<Errand> errand) {
    const std::uint64_t token = pe_.service<Outside>().begin(&OutsideCounts::mpi_calls, state);
    errands_.emplace(token, std::move(errand));
    post_step<&MpiTurns::queue>(pe_, first_pe_of(process_), StepMode::urgent,
                                {pe_.rank, token, ++calls_made_});
  }

 private:
  struct Call {
    int pe;
    std::uint64_t token;
  };

  /// One PE's calls, which messages may have shuffled.
  struct Caller {
    std::uint64_t queued = 0;
    std::map<std::uint64_t, std::uint64_t> early;  ///< Tokens, by the number of the call.
  };

  int first_pe_of(int process) const { return pe_.topology().first_pe_of(process); }

  void queue(int pe, std::uint64_t token, std::uint64_t number) {
    Caller& caller = callers_[pe];
    caller.early.emplace(number, token);
    while (const auto next = caller.early.extract(caller.queued + 1)) {
      ++caller.queued;
      calls_.push_back({pe, next.mapped()});
    }
    advance();
  }

  void child_ready() {
    ++children_ready_;
    advance();
  }

  void advance() {
    if (in_turn_ || calls_.empty() || children_ready_ < children_) return;
    in_turn_ = true;
    children_ready_ = 0;
    if (process_ == 0) return order<&MpiTurns::start>(pe_.rank);
    post_step<&MpiTurns::child_ready>(pe_, first_pe_of((process_ - 1) / kProcessFanout),
                                      StepMode::urgent);
  }

  /// Other processes may be inside MPI already, so this must get through even as the job ends, and
  /// without the sender's further help. Quiescence counts it all the same.
  template <auto Step>
  void order(int to, const StepArguments<Step>& arguments = {}) {
    InFlight(pe_.outbox).pass_on();
    post_step<Step>(pe_, to, StepMode::at_once, arguments);
  }

  void start() {
    pe_.outbox.count_received();
    invariant(in_turn_, "a turn at MPI starts only when every process has asked for it");
    for (int i = 0; i < children_; ++i) order<&MpiTurns::start>(first_pe_of(first_child_ + i));
    order<&MpiTurns::run>(calls_.front().pe, {calls_.front().token});
  }

  void run(std::uint64_t token) {
    pe_.outbox.count_received();
    const std::unique_ptr<Errand> errand = std::move(errands_.extract(token).mapped());
    pe_.outbox.flush();
    pe_.service<Outside>().end(token, [&](FutureBase& state) {
      if (run_in_mpi(*errand)) errand->deliver(state);
    });
    post_step<&MpiTurns::turn_ended>(pe_, first_pe_of(process_), StepMode::urgent);
  }

  /// Returns false if the job is ending in some process, and so none has run its function.
  bool run_in_mpi(Errand& errand) {
    bool ran = true;
    pe_.scheduler.enter(nullptr, handler_of<InMpi>);
    try {
      ran = pe_.process.mpi->lend(!pe_.scheduler.halted(),
                                  [&](std::int64_t communicator) { errand.run(communicator); });
    } catch (const Error&) {
      errand.error = std::current_exception();
    }
    pe_.scheduler.leave();
    return ran;
  }

  void turn_ended() {
    calls_.pop_front();
    in_turn_ = false;
    advance();
  }

  void prepare_report() override {
    if (!calls_.empty()) post_step<&MpiTurns::note_waiting>(pe_, 0, StepMode::ordinary, {process_});
  }

  void note_waiting(int process) { waiting_.insert(process); }

  void report(std::vector<std::string>& lines) override {
    const Topology& topology = pe_.topology();
    for (int process = 0; !waiting_.empty() && process < topology.num_processes(); ++process) {
      if (waiting_.contains(process)) continue;
      lines.push_back(report_line(
          fmt::format("process {}", process),
          fmt::format("has not called with_mpi, which {} of the {} processes {}", waiting_.size(),
                      topology.num_processes(), waiting_.size() == 1 ? "has" : "have")));
    }
  }

  void close() override { errands_.clear(); }

  Pe& pe_;
  const int process_;
  const int first_child_;
  const int children_;
  std::map<std::uint64_t, std::unique_ptr<Errand>> errands_;  ///< This PE's, by token.
  std::uint64_t calls_made_ = 0;

  // On a process's first PE only.
  std::map<int, Caller> callers_;
  std::deque<Call> calls_;
  int children_ready_ = 0;
  bool in_turn_ = false;   ///< It has spoken of the first of `calls_`.
  std::set<int> waiting_;  ///< On PE 0, for a deadlock report: the processes that have a call.
};

}  // namespace

void start_with_mpi(FutureBase& state, std::unique_ptr<Errand> errand) {
  Pe& pe = this_pe();
  if (pe.process.simulated && pe.topology().num_processes() > 1) {
    throw Error(fmt::format(
        "with_mpi needs real processes, and this job simulates {}; give +ppn {} or drop +simulate",
        pe.topology().num_processes(), pe.num_pes));
  }
  pe.service<MpiTurns>().call(state, std::move(errand));
}

}  // namespace amulet::detail
