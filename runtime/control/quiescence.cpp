// The waves that count messages, and what PE 0 concludes from the totals.
#include "amulet/runtime/control/quiescence.hpp"

#include <algorithm>
#include <span>

#include "amulet/runtime/control/deadlock.hpp"
#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/control/runtime_task.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/control/sweep.hpp"

namespace amulet::detail {
namespace {

/// With no waiter, PE 0 idles this long before a wave. Time never decides what a wave shows.
constexpr Duration kFirstIdleDelay = std::chrono::milliseconds(100);
constexpr Duration kLongestIdleDelay = std::chrono::milliseconds(1600);

}  // namespace

Future<void> await_quiet(Quiet purpose, const char* verb) {
  auto [future, reply] = expect<void>(verb);
  this_pe().service<Quiescence>().add_waiter(purpose, reply);
  return std::move(future);
}

Future<std::uint64_t> count_frames_when_quiet(const char* verb) {
  auto [future, reply] = expect<std::uint64_t>(verb);
  this_pe().service<Quiescence>().add_waiter(Quiet::checkpoint, reply);
  return std::move(future);
}

void announce_task_done() { this_pe().service<Quiescence>().count_task_done(); }

void WaveCounts::merge(const WaveCounts& other) {
  traffic.sent += other.traffic.sent;
  traffic.received += other.traffic.received;
  outside.offloads += other.outside.offloads;
  outside.waits += other.outside.waits;
  outside.mpi_calls += other.outside.mpi_calls;
  for (std::size_t i = 0; i < waiters.size(); ++i) waiters[i] += other.waiters[i];
  tasks_done += other.tasks_done;
  sleepers += other.sleepers;
  frames += other.frames;
}

Quiescence::Quiescence(Pe& pe) : pe_(pe), idle_delay_(kFirstIdleDelay) {}

void Quiescence::add_waiter(Quiet purpose, const Reply& reply) {
  waiters_[static_cast<std::size_t>(purpose)].push_back({reply, last_wave_});
  ask_for_waves();
}

void Quiescence::count_task_done() {
  ++tasks_done_;
  ask_for_waves();
}

void Quiescence::end_outside(OutsideKind kind) {
  const InFlight counted(pe_.outbox);  // So that the next wave differs from the last.
  if (--(outside_.*kind) == 0 && std::exchange(outside_counted_, false)) ask_for_waves();
}

/// The request climbs the PE tree. A PE passes on one between two waves, which speaks for all.
void Quiescence::ask_for_waves() {
  if (pe_.rank == 0) {
    wanted_ = true;
    begin_wave();
  } else if (!std::exchange(has_asked_, true)) {
    post_step<&Quiescence::ask_for_waves>(pe_, tree_links(pe_.topology(), 0, pe_.rank).parent,
                                          StepMode::ordinary);
  }
}

Duration Quiescence::watch_for_deadlock() {
  if (pe_.rank != 0 || in_wave_) return Duration::max();
  const Duration now = pe_.transport.now();
  if (traffic_seen_ != pe_.outbox.traffic()) {
    traffic_seen_ = pe_.outbox.traffic();
    idle_since_ = now;
    idle_delay_ = kFirstIdleDelay;
  }
  const Duration due = std::max(idle_since_ + idle_delay_, not_before_);
  if (now < due) return due;
  begin_wave();
  return now;
}

void Quiescence::begin_wave() {
  if (!std::exchange(in_wave_, true)) pe_.scheduler.soon(*this);
}

void Quiescence::run() {
  if (std::exchange(drain_first_, false)) {
    broadcast_step<&Quiescence::drain_services>(pe_, StepMode::control);
  }
  constexpr auto kCheckpoint = static_cast<std::size_t>(Quiet::checkpoint);
  const bool with_frames =
      !waiters_[kCheckpoint].empty() || (previous_ && previous_->waiters[kCheckpoint] != 0);
  start_sweep<&Quiescence::count>(pe_, StepMode::when_idle, {last_wave_ + 1, with_frames},
                                  [this](const WaveCounts& counts) { conclude(counts); });
}

void Quiescence::drain_services() {
  pe_.each_service([](Service& service) { service.drain(); });
}

WaveCounts Quiescence::count(std::uint64_t wave, bool with_frames) {
  if (with_frames) pe_.each_service([](Service& service) { service.settle(); });
  last_wave_ = wave;
  has_asked_ = false;
  outside_counted_ = outside_.any();
  return {.traffic = pe_.outbox.traffic(),
          .outside = outside_,
          .waiters = {waiters_[0].size(), waiters_[1].size()},
          .tasks_done = tasks_done_,
          .sleepers = pe_.scheduler.has_alarms() ? 1U : 0U,
          .frames = with_frames ? program_activities(pe_).size() : 0};
}

void Quiescence::conclude(const WaveCounts& counts) {
  invariant(pe_.rank == 0 && in_wave_, "PE 0 runs the waves, one at a time");
  in_wave_ = false;
  const bool balanced = counts.traffic.sent == counts.traffic.received;
  const bool unchanged = std::exchange(previous_, counts) == counts;
  // The next wave starts in a later step of the scheduler, so that PE 0 polls between the two.
  const auto look_again = [&](bool drain) {
    in_wave_ = true;
    drain_first_ = drain;
    pe_.scheduler.eventually(*this);
  };
  if (balanced && unchanged) {
    previous_.reset();
    wanted_ = false;
    if (serve_waiters(counts)) {
      if (wanted_) look_again(false);
      return;
    }
    if (counts.sleepers == 0 && !counts.outside.may_end_by_itself()) {
      if (std::exchange(report_prepared_, true)) {
        in_wave_ = true;  // No wave follows the report.
        return report_deadlock(pe_);
      }
      prepare_deadlock_report(pe_);
      return look_again(false);
    }
  } else if (wanted_ || report_prepared_ || unchanged || (balanced && counts.sleepers == 0)) {
    // Totals that stand still and do not balance mean that some service holds messages back.
    return look_again(unchanged);
  }
  idle_since_ = pe_.transport.now();
  idle_delay_ = std::min(2 * idle_delay_, kLongestIdleDelay);
  // Modelled time is free and waves are not, so a long sleep gets only a few.
  if (pe_.process.simulated && counts.sleepers != 0) {
    not_before_ = idle_since_ + std::min(idle_since_, (Duration::max() - idle_since_) / 2);
  }
}

/// Returns whether it served any. It sets `wanted_` if others are left for a later quiet.
bool Quiescence::serve_waiters(const WaveCounts& counts) {
  const auto [for_checkpoint, for_program] = counts.waiters;
  const bool tasks_done = counts.tasks_done == tasks_served_ + pe_.topology().num_processes();
  if (for_checkpoint != 0 ? counts.outside.holds_off_checkpoint() : counts.outside.any()) {
    return false;
  }
  if (for_checkpoint + for_program == 0) {
    if (!tasks_done) return false;
    tasks_served_ = counts.tasks_done;
    pe_.service<Shutdown>().pause();
    return true;
  }
  wanted_ = tasks_done || (for_checkpoint != 0 && for_program != 0);
  const Quiet purpose = for_checkpoint != 0 ? Quiet::checkpoint : Quiet::program;
  const auto index = static_cast<std::size_t>(purpose);
  if (counts.waiters[index] == waiters_[index].size()) {
    wake_waiters(purpose, last_wave_, counts.frames);
  } else {
    broadcast_step<&Quiescence::wake_waiters>(pe_, StepMode::ordinary,
                                              {purpose, last_wave_, counts.frames});
  }
  return true;
}

/// Those that have come since `wave` wait for a later quiet.
void Quiescence::wake_waiters(Quiet purpose, std::uint64_t wave, std::uint64_t frames) {
  std::list<Waiter>& list = waiters_[static_cast<std::size_t>(purpose)];
  for (; !list.empty() && list.front().after_wave < wave; list.pop_front()) {
    list.front().reply.deliver({std::as_bytes(std::span(&frames, 1))});
  }
}

}  // namespace amulet::detail
