// One step of a PE: what it polls, and in which order it runs what it finds.
#include "amulet/runtime/scheduler/scheduler.hpp"

#include <algorithm>

#include "amulet/runtime/control/quiescence.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/scheduler/dispatch.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {
namespace {

/// The same for each ring and for the PE's own queue. With more for rings, a reader under even
/// traffic catches up with the writer and takes the lines that it is filling; with less, they fill.
constexpr int kBatch = 128;
constexpr int kSeedBatch = 8;
/// A poll of MPI may cost a system call, so a PE with short work in hand skips this many.
constexpr int kPollsToSkip = 7;
constexpr std::uint32_t kStepsBeforeLazyWork = 256;
/// With this much of other PEs' messages in its run queue, a PE takes in only what is more urgent,
/// which pushes back on whoever sends to it.
constexpr std::uint64_t kMostReceivedBytes = std::uint64_t{16} << 20;

[[gnu::always_inline]] inline void resume_as_method(Scheduler& scheduler, Activity& activity) {
  scheduler.enter(activity.context().actor, *activity.context().method);
  scheduler.activities.resume(activity);
  scheduler.leave();
}

[[gnu::noinline]] void resume_in_scope(Scheduler& scheduler, Scopes& scopes, Activity& activity) {
  const InScope in_scope(scopes, activity.scope());
  resume_as_method(scheduler, activity);
}

void resume_requeued(Pe& pe, const Message& message) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  pe.scheduler.make_ready(*reinterpret_cast<Activity*>(message.target));
}

}  // namespace

Scheduler::Scheduler(Pe& pe)
    : pe_(pe),
      outbox_(pe.outbox),
      scopes_(pe.scopes),
      queue_(pe.queue),
      intake_(pe.port, pe.transport),
      handlers_(all_handlers()),
      modelled_clock_(pe.transport.modelled_clock()),
      shared_work_(pe.process.shared_work),
      pacer_(handlers_.size(), ticks_per_nanosecond(), pe.process.simulated),
      direct_handlers_(queue_.chaos ? 0 : handlers_.size()),

      most_received_bytes_(std::min(kMostReceivedBytes, pe.process.settings.buffer_limit / 4)) {
  if (pe.process.simulated) pacer_.time_every_run();
}

void Scheduler::interrupt() {
  must_listen_.store(true, std::memory_order_relaxed);
  queue_.preempted.store(true, std::memory_order_relaxed);
}

Worker::Tick Scheduler::tick() {
  interrupt();
  if (!ticked_.exchange(true, std::memory_order_relaxed)) return Tick::stepping;
  return pe_.port.push_out() ? Tick::pushed : Tick::stuck;
}

/// Takes control messages and urgent ones out of turn. A full run queue takes one message, if that
/// is more urgent than any in it.
void Scheduler::look_ahead(bool poll_transport) {
  using record::Verdict;
  if (poll_transport) intake_.receive_all();
  intake_.look_ahead([&](const record::Unread& record) {
    const bool full = is_full();
    if (!full && (record.word & (record::kLong | record::kControl)) == 0) return Verdict::leave;
    const Message message = record.read();
    if (message.control) {
      accept_kept(message, Source::arrival);
      return Verdict::taken;
    }
    if (halted_ || message.priority >= (full ? queue_.best_priority() : 0)) return Verdict::leave;
    queue_.push(message);
    return full ? Verdict::taken_last : Verdict::taken;
  });
}

/// Called after whatever ended a batch early. It listens, and runs a batch of urgent work. Returns
/// whether there was any.
[[gnu::noinline]] bool Scheduler::attend() {
  queue_.preempted.store(false, std::memory_order_relaxed);
  const bool listens = must_listen_.load(std::memory_order_relaxed);
  must_listen_.store(false, std::memory_order_relaxed);
  ticked_.store(false, std::memory_order_relaxed);
  if (halted_) return false;
  look_ahead(listens);
  if (!queue_.has_urgent()) return false;
  // Coroutines that are ready would otherwise run after the first urgent message.
  if (queue_.best_priority() < 0) {
    while (Activity* activity = activities.pop_ready()) requeue(*activity);
  }
  queue_.preempted.store(false, std::memory_order_relaxed);
  run_levels(0);
  if (queue_.has_urgent()) interrupt();
  return true;
}

bool Scheduler::poll() {
  if (is_full() && !halted_) {
    look_ahead(true);
    return false;
  }
  const auto prepare = [this](Bytes records) __attribute__((always_inline)) { prefetch(records); };
  const auto accept = [this](const record::Unread& record) __attribute__((always_inline)) {
    this->accept<Source::arrival>(record);
    return !preempted();
  };
  const bool found = intake_.read_rings(kBatch, prepare, accept);
  const bool has_short_work = found || !queue_.empty();
  if (has_short_work && !intake_.holds_packet() && skipped_polls_++ < kPollsToSkip) return found;
  skipped_polls_ = 0;
  if (found && preempted()) attend();
  // One packet, so that whatever it causes leaves before the next poll, which may be a system call.
  return intake_.read_packet(kBatch, prepare, accept) || found;
}

bool Scheduler::run_own() {
  RecordQueue& own = queue_.own;
  if (own.empty()) return false;
  prefetch(own.unread());
  const std::atomic<bool>& preempted = queue_.preempted;
  int left = kBatch;
  do {
    own.pop([this](const auto& next)
                __attribute__((always_inline)) { accept<Source::arrival>(next); });
  } while (--left != 0 && !own.empty() && !preempted.load(std::memory_order_relaxed));
  return true;
}

/// Runs a batch from the levels of priority `limit` or less, for as long as nothing else comes
/// first. Only the urgent ones come before `own`.
bool Scheduler::run_levels(int limit) {
  if (queue_.best() == nullptr || queue_.best_priority() > limit) return false;
  const bool urgent = queue_.has_urgent();
  const std::atomic<bool>& ends_batch = urgent ? must_listen_ : queue_.preempted;
  int left = queue_.chaos ? 1 : kBatch;
  prefetch(queue_.best()->unread());
  for (bool go_on = true; go_on;) {
    RecordQueue& level = *queue_.best();
    const bool yields_to_own = queue_.best_priority() > 0;
    while (go_on && !level.empty() && queue_.best() == &level) {
      level.pop([this](const auto& next)
                    __attribute__((always_inline)) { accept<Source::level>(next); });
      go_on = --left != 0 && !ends_batch.load(std::memory_order_relaxed) &&
              (!yields_to_own || queue_.own.empty());
    }
    queue_.drop_empty_levels();
    go_on = go_on && queue_.best() != nullptr &&
            (urgent ? queue_.has_urgent() : queue_.best_priority() <= limit);
  }
  if (has_sequel_) run_sequel();
  return true;
}

bool Scheduler::run_seeds() {
  int count = 0;
  while (count < kSeedBatch && seeds->run_one(std::min(queue_.best_priority(), 0))) {
    ++count;
    if (has_sequel_) run_sequel();
    if (queue_.best() != nullptr || preempted()) break;
    if (run_own() && preempted()) break;
  }
  return count != 0;
}

/// Deferred work comes before each activity. Activities that keep waking each other go on next
/// time.
void Scheduler::run_sequel() {
  for (int resumed = 0;; ++resumed) {
    if (!soon_.empty() && !halted_) soon_.run();
    if (!activities.any_ready() || halted_) break;
    if (resumed != 0 && (resumed == kBatch || preempted())) return;
    Activity& activity = *activities.pop_ready();
    priority_ = activity.priority();
    activities.running = &activity;
    activity.scope().share() == nullptr ? resume_as_method(*this, activity)
                                        : resume_in_scope(*this, scopes_, activity);
    activities.running = nullptr;
  }
  has_sequel_ = false;
}

bool Scheduler::ring_alarms() {
  const Duration now = pe_.transport.now();
  bool rang = false;
  for (; !alarms_.empty() && alarms_.begin()->first <= now; rang = true) {
    Alarm& alarm = *alarms_.begin()->second;
    cancel(alarm);
    const InFlight counted(outbox_);  // So that a wave of quiescence sees that something happened.
    alarm.ring();
  }
  return rang;
}

bool Scheduler::work() {
  bool worked = false;
  bool urgent_work_left = false;
  // Whether ordinary work may go on. Each kind of it gets a batch, or one long method, in turn.
  const auto clear = [&]() __attribute__((always_inline)) {
    if (preempted() && !urgent_work_left) [[unlikely]] {
      worked |= attend();
      urgent_work_left = !halted_ && queue_.has_urgent();
    }
    return !urgent_work_left;
  };
  if (clear()) worked |= poll();
  worked |= pe_.port.push_spilled();
  if (clear()) worked |= run_own();
  if (has_sequel_ && clear()) {
    run_sequel();
    worked = true;
  }
  if (halted_) return run_levels(INT32_MAX) || worked;

  if (seeds != nullptr && clear()) worked |= run_seeds();
  if (queue_.best() != nullptr && clear()) worked |= run_levels(0);
  if (!alarms_.empty()) worked |= ring_alarms();
  if (outside != nullptr) worked |= outside->poll();
  worked |= outbox_.relieve();
  if (has_sequel_ && (clear() || activities.any_ready())) {
    run_sequel();
    worked = true;
  }
  // What is less urgent than the default runs only when nothing else has.
  if (!worked && seeds != nullptr) {
    worked = seeds->run_one(queue_.best_priority());
    if (has_sequel_) run_sequel();
  }
  if (!worked && queue_.best() != nullptr) worked = run_levels(INT32_MAX);

  if (!lent.empty()) lent = {};
  if (worked) outbox_.review();
  if (!eventually_.empty() && (!worked || ++busy_steps_ % kStepsBeforeLazyWork == 0)) {
    worked |= eventually_.run();
  }
  if (!worked && !when_idle_.empty() && !outbox_.has_throttled()) worked = when_idle_.run();
  if (!worked && shared_work_ != nullptr && shared_work_->is_offered()) {
    worked = shared_work_->help(pe_);
  }
  return worked;
}

Worker::State Scheduler::step() {
  if (current_pe != &pe_) set_current_pe(&pe_);
  bool worked = true;
  try {
    worked = work();
    if (pe_.port.has_open_bundles()) outbox_.flush_if_due(worked);
  } catch (...) {
    unwound();
  }
  const bool done = std::exchange(finished_, false);
  if (done) pe_.port.flush();
  if ((done || !worked) && !std::exchange(idle_, true)) pe_.port.trace({Tracepoint::Kind::idle});
  if (done) return State::done;
  return worked ? State::busy : State::idle;
}

Duration Scheduler::rest() {
  set_current_pe(&pe_);
  if (halted_) return pe_.service<Shutdown>().rest();
  const Duration next_wave = pe_.service<Quiescence>().watch_for_deadlock();
  return alarms_.empty() ? next_wave : std::min(next_wave, alarms_.begin()->first);
}

void Scheduler::set(Alarm& alarm, Duration deadline) {
  cancel(alarm);
  alarm.entry_ = alarms_.emplace(deadline, &alarm);
}

void Scheduler::cancel(Alarm& alarm) {
  if (alarm.entry_) alarms_.erase(*alarm.entry_);
  alarm.entry_.reset();
}

void Scheduler::requeue(Activity& activity) {
  const Message front{.handler = handler_of<Unlisted<&resume_requeued>>.id,
                      .target = reinterpret_cast<std::uintptr_t>(&activity),
                      .priority = activity.priority()};
  outbox_.send(pe_.rank, front);
}

void Scheduler::run_later(int priority, Turn turn, std::function<void()> work) {
  const std::uint64_t serial = later_.empty() ? 0 : later_.rbegin()->first + 1;
  later_.emplace(serial, std::move(work));
  InFlight(outbox_).pass_on();
  queue_.push({.handler = handler_of<Raw<&run_stored>>.id,
               .target = serial,
               .priority = priority,
               .from = pe_.rank},
              turn);
}

void Scheduler::run_stored(Pe& pe, const Message& message) {
  pe.scheduler.later_.extract(message.target).mapped()();
}

void Scheduler::halt() {
  halted_ = true;
  direct_handlers_ = 0;
  queue_.preempted.store(true, std::memory_order_relaxed);
}

}  // namespace amulet::detail
