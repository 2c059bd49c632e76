// One step of a PE: what it polls, and in which order it runs what it finds.
#include "amulet/runtime/scheduler/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "amulet/runtime/control/quiescence.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {
namespace {

/// The same for each ring and for the PE's own queue. With more for rings, a reader under even
/// traffic catches up with the writer and takes the lines that it is filling; with less, they fill.
constexpr int kBatch = 128;
constexpr int kPacketBatch = 8;
constexpr int kReserveBatch = 8;
/// A poll of MPI may cost a system call, so a PE with short work in hand skips this many.
constexpr int kPollsToSkip = 7;
constexpr std::uint32_t kStepsBeforeLazyChores = 256;
/// Past this, a PE takes nothing more in, which pushes back on whoever sends to it.
constexpr std::uint64_t kMostQueuedBytes = std::uint64_t{16} << 20;
/// What a simulated PE is charged for running a method.
constexpr Duration kModelledMethod{50};

void resume_requeued(Pe& /*pe*/, const Message& message) {
  reinterpret_cast<Activity*>(message.target)->wake();  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

Deferred::~Deferred() {
  if (list_ != nullptr) std::ranges::replace(*list_, this, nullptr);
}

Scheduler::Scheduler(Pe& pe) : pe_(pe), port_(pe.port), handlers_(all_handlers()) {
  const SchedulerSettings& settings = pe.process.settings;
  traffic = {settings.first_count, settings.first_count};
  pacing_ = settings.bundles_expected;
  if (settings.chaos) chaos_.emplace(*settings.chaos, pe.rank);
  review_flags();
}

void Scheduler::review_flags() {
  watched_ = pacing_ || pe_.process.simulated || !observers_.empty();
  careful_sends_ = eager_sends_ > 0 || !message_observers_.empty();
  sending_shortcuts_closed_ = careful_sends_ || shortcuts_forbidden_;
  detour_ = halted_ || chaos_ || (!queue_.empty() && queue_.best_priority() < 0);
  shortcuts_closed_ = detour_ || !message_observers_.empty();
}

void Scheduler::observe(Observer& observer) {
  observers_.push_back(&observer);
  if (observer.watches_messages()) message_observers_.push_back(&observer);
  review_flags();
}

void Scheduler::enqueue(const Message& message) {
  std::uint64_t delay = 0;
  if (chaos_) delay = chaos_->below(chaos_->one_in(8) ? 200 : 12);
  const std::uint64_t bytes = queue_.push(message, delay);
  review_flags();
  port_.charge(bytes);
}

[[gnu::always_inline]] inline void Scheduler::run(const Message& message) {
  const Handler* handler =
      message.handler < handlers_.size() ? handlers_[message.handler] : nullptr;
  if (handler == nullptr || handler->run == nullptr) [[unlikely]] {
    throw Error(fmt::format("a message from PE {} names no known method", message.from));
  }
  if (careful_sends_) [[unlikely]] {
    if (std::exchange(idle_, false)) port_.trace({Tracepoint::Kind::busy});
    for (Observer* observer : message_observers_) observer->received(message);
  }
  traffic.received += message.control ? 0 : 1;
  priority_ = message.priority;
  handler->run(pe_, message);
  if (has_sequel_) run_sequel();
}

[[gnu::always_inline]] inline bool Scheduler::take_shortcut(const record::Unread& record) {
  const HandlerId id = record::handler_in(record.word);
  if (shortcuts_closed_ || !record.is_plain() || id >= handlers_.size()) return false;
  const Handler& method = *handlers_[id];
  std::uint64_t collection = 0;
  std::memcpy(&collection, record.in + sizeof record.word, sizeof collection);
  const Shortcut* shortcut = shortcuts.for_arrival(collection);
  if (method.invoke == nullptr || shortcut == nullptr) return false;
  Actor* actor = shortcut->find(record::index_in(record.word));
  if (actor == nullptr) return false;
  ++traffic.received;
  priority_ = 0;
  const bool unwatched =
      !watched_ || (pacing_ && observers_.empty() && pacer_.habit_of(id).runs_untimed());
  context_ = {actor, &method};
  if (!unwatched) began();
  method.invoke(*actor, {{record.in + record::kHeaderBytes,
                          record::size_of(record.word) - record::kHeaderBytes}});
  if (!unwatched) ended();
  context_ = {};
  if (has_sequel_ && method.kind != HandlerKind::store) run_sequel();
  return true;
}

[[gnu::noinline]] void Scheduler::accept_message(const Message& message) {
  if ((detour_ || message.priority != 0) && !message.control) [[unlikely]] {
    if (!halted_) enqueue(message);
  } else {
    run(message);
  }
}

/// It does not throw, so that the control messages behind this one in its bundle still run.
[[gnu::always_inline]] inline void Scheduler::accept(const record::Unread& record) {
  try {
    if (take_shortcut(record)) return;
    // Its later lines are in the sender's cache too, and these misses can overlap.
    const std::size_t size = std::min(record::size_of(record.word), kPrefetchBytes);
    for (std::size_t at = kCacheLine; at < size; at += kCacheLine)
      __builtin_prefetch(record.in + at);
    __builtin_prefetch(record.in + size);
    accept_message(record);
  } catch (...) {
    unwound();
  }
}

void Scheduler::unwound() noexcept {
  fail(std::current_exception());
  running_ = nullptr;
  context_ = {};
}

bool Scheduler::run_chores(std::vector<Deferred*>& list) {
  // A chore may add to the list, and so move it.
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (Deferred* deferred = std::exchange(list[i], nullptr)) {
      deferred->list_ = nullptr;
      deferred->run();
    }
  }
  const bool ran = !list.empty();
  list.clear();
  return ran;
}

/// Chores come before each activity. Activities that keep waking each other go on next time.
void Scheduler::run_sequel() {
  for (int budget = kBatch; !halted_; --budget) {
    if (!chores_.empty()) run_chores(chores_);
    Activity* activity = first_ready_;
    has_sequel_ = activity != nullptr;
    if (activity == nullptr || budget == 0 || halted_) return;
    first_ready_ = activity->next_ready_;
    if (first_ready_ == nullptr) last_ready_ = &first_ready_;
    priority_ = activity->priority_;
    running_ = activity;
    enter(activity->context_.actor, *activity->context_.method);
    drive(activity->resume_point_);
    running_ = nullptr;
    leave();
    if (interrupted_) budget = 1;
  }
  has_sequel_ = false;
}

void Scheduler::began() {
  if (std::exchange(idle_, false)) port_.trace({Tracepoint::Kind::busy});
  if (pacing_) {
    Pacer::Habit& habit = pacer_.habit_of(context_.method->id);
    if (!habit.runs_untimed()) {
      if (!habit.known_short()) {
        port_.flush();
        eager_sends_ = habit.sends_many ? 0 : Pacer::kEagerMessages;
        review_flags();
      }
      pacer_.start_sample(pe_.transport.now(), traffic.sent);
    }
  }
  for (Observer* observer : observers_) observer->began(context_);
}

void Scheduler::ended() {
  if (pe_.process.simulated) pe_.transport.spend(kModelledMethod);
  for (Observer* observer : observers_) observer->ended(context_);
  if (!pacer_.timing()) return;
  if (pacer_.end_sample(context_.method->id, pe_.transport.now(), traffic.sent)) {
    interrupted_ = true;
  }
  eager_sends_ = 0;
  review_flags();
}

bool Scheduler::poll() {
  if (queue_.bytes() > kMostQueuedBytes && !halted_) return false;
  const auto accept = [this](const record::Unread& record)
                          __attribute__((always_inline)) { this->accept(record); };
  bool found = port_.poll_rings(kBatch, accept);
  const bool has_short_work = found || !port_.local().empty();
  if (has_short_work && !interrupted_ && skipped_polls_++ < kPollsToSkip) return found;
  skipped_polls_ = 0;
  interrupted_ = false;
  for (int count = 0; count < kPacketBatch && port_.poll_transport(accept); ++count) {
    found = true;
    // Whatever the packet caused leaves before the next poll, which may be a system call.
    if (!detour_) break;
  }
  return found;
}

bool Scheduler::run_local() {
  const auto accept = [this](const record::Unread& record)
                          __attribute__((always_inline)) { this->accept(record); };
  int count = 0;
  while (count < kBatch && (!detour_ || chaos_ || halted_) && port_.local().pop(accept)) {
    ++count;
    if (interrupted_) break;
  }
  return count != 0;
}

bool Scheduler::run_queued(int limit, int most) {
  int count = 0;
  for (; count < most && !halted_ && !queue_.empty() && queue_.best_priority() <= limit; ++count) {
    const auto letter = queue_.pop();
    port_.refund(letter->footprint());
    review_flags();
    run(letter->message());
  }
  return count != 0;
}

bool Scheduler::run_reserve() {
  int count = 0;
  for (; count < kReserveBatch && !halted_ && !interrupted_; ++count) {
    if (!seed_queue_->run_one(queue_.empty() ? 0 : std::min(queue_.best_priority(), 0))) break;
    if (has_sequel_) run_sequel();
    if (!queue_.empty()) return true;
    if (!port_.local().empty()) run_local();
  }
  return count != 0;
}

bool Scheduler::ring_alarms() {
  const Duration now = pe_.transport.now();
  bool rang = false;
  while (!alarms_.empty() && alarms_.begin()->first <= now) {
    Alarm& alarm = *alarms_.begin()->second;
    cancel(alarm);
    ++traffic.sent;
    ++traffic.received;
    alarm.ring();
    rang = true;
  }
  return rang;
}

bool Scheduler::work() {
  bool worked = has_sequel_;
  worked |= poll();
  worked |= port_.push_spilled();
  worked |= run_local();
  if (has_sequel_) run_sequel();
  if (halted_) return worked;
  constexpr int kAnyPriority = std::numeric_limits<int>::max();
  if (seed_queue_ != nullptr) worked |= run_reserve();
  if (!queue_.empty()) worked |= run_queued(0, chaos_ ? 1 : kBatch);
  if (!alarms_.empty()) worked |= ring_alarms();
  if (!pushed_back_on_.empty()) worked |= relent();
  if (!throttled_.empty()) worked |= release_throttled();
  if (has_sequel_) {
    run_sequel();
    worked = true;
  }
  if (!worked && seed_queue_ != nullptr) {
    worked = seed_queue_->run_one(queue_.empty() ? kAnyPriority : queue_.best_priority());
    if (has_sequel_) run_sequel();
  }
  if (!worked && !queue_.empty()) worked = run_queued(kAnyPriority, 1);
  if (!lent.empty()) lent = {};
  if (!lazy_chores_.empty() && (!worked || ++busy_steps_ % kStepsBeforeLazyChores == 0)) {
    worked |= run_chores(lazy_chores_);
  }
  if (!worked && !idle_chores_.empty() && throttled_.empty()) worked = run_chores(idle_chores_);
  return worked;
}

Worker::State Scheduler::step() {
  current_pe = &pe_;
  bool worked = true;
  try {
    worked = work();
    if (port_.has_open_bundles()) flush_if_due();
  } catch (...) {
    unwound();
  }
  if (finished_) {
    finished_ = false;
    port_.flush();
    if (!std::exchange(idle_, true)) port_.trace({Tracepoint::Kind::idle});
    return State::done;
  }
  if (!worked && !std::exchange(idle_, true)) port_.trace({Tracepoint::Kind::idle});
  return worked ? State::busy : State::idle;
}

Duration Scheduler::rest() {
  current_pe = &pe_;
  if (halted_) return Duration::max();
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
  send(pe_.rank, {.handler = handler_of<Raw<&resume_requeued>>.id,
                  .target = reinterpret_cast<std::uintptr_t>(&activity),
                  .priority = activity.priority_});
}

std::vector<const Activity*> Scheduler::activities() const {
  std::vector<const Activity*> oldest_first;
  for (const Activity* each = activities_; each != nullptr; each = each->next_) {
    oldest_first.push_back(each);
  }
  std::ranges::reverse(oldest_first);
  return oldest_first;
}

void Scheduler::abandon_activities() {
  while (activities_ != nullptr) {
    delete activities_;
    first_ready_ = nullptr;
    last_ready_ = &first_ready_;
  }
}

std::string Scheduler::name_of(const Context& context) const {
  return context.actor == nullptr ? "main" : actors_->name_of(*context.actor);
}

void Scheduler::fail(const std::exception_ptr& error) noexcept {
  std::string where;
  if (context_.actor != nullptr) {
    where = fmt::format(", {}, in {}", name_of(context_), context_.method->name());
  } else if (context_.method != nullptr) {
    where = fmt::format(", in {}", context_.method->name());
  }
  pe_.service<Shutdown>().request(
      1, fmt::format("error on PE {}{}: {}", pe_.rank, where, explain(error)));
}

void Scheduler::halt() {
  halted_ = true;
  port_.lift_limit();
  review_flags();
}

}  // namespace amulet::detail
