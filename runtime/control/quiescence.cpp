// The waves that count messages, and what PE 0 concludes from the totals.
#include "amulet/runtime/control/quiescence.hpp"

#include <algorithm>
#include <span>

#include "amulet/runtime/control/deadlock.hpp"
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

void announce_task_done() {
  post_step<&Quiescence::count_task_done>(this_pe(), 0, StepMode::ordinary);
}

void WaveCounts::merge(const WaveCounts& other) {
  traffic.sent += other.traffic.sent;
  traffic.received += other.traffic.received;
  outside.offloads += other.outside.offloads;
  outside.waits += other.outside.waits;
  outside.mpi_calls += other.outside.mpi_calls;
  sleepers += other.sleepers;
  frames += other.frames;
}

Quiescence::Quiescence(Pe& pe) : pe_(pe), idle_delay_(kFirstIdleDelay) {}

bool Quiescence::wanted() const {
  return tasks_done_ == pe_.topology().num_processes() ||
         std::ranges::any_of(waiters_, [](const auto& list) { return !list.empty(); });
}

void Quiescence::add_waiter(Quiet purpose, const Reply& reply) {
  if (pe_.rank != 0) {
    return post_step<&Quiescence::add_waiter>(pe_, 0, StepMode::ordinary, {purpose, reply});
  }
  waiters_[static_cast<std::size_t>(purpose)].push_back(reply);
  begin_wave();
}

void Quiescence::count_task_done() {
  ++tasks_done_;
  invariant(tasks_done_ <= pe_.topology().num_processes(), "each process runs one task at a time");
  resume_waves();
}

void Quiescence::end_outside(OutsideKind kind) {
  const InFlight counted(pe_.outbox);  // So that the next wave differs from the last.
  if (--(outside_.*kind) == 0 && std::exchange(outside_counted_, false)) {
    post_step<&Quiescence::resume_waves>(pe_, 0, StepMode::ordinary);
  }
}

void Quiescence::resume_waves() {
  if (wanted()) begin_wave();
}

Duration Quiescence::watch_for_deadlock() {
  if (pe_.rank != 0 || in_wave_) return Duration::max();
  const Duration now = pe_.transport.now();
  if (traffic_seen_ != pe_.outbox.traffic()) {
    traffic_seen_ = pe_.outbox.traffic();
    idle_since_ = now;
    idle_delay_ = kFirstIdleDelay;
  }
  if (now < idle_since_ + idle_delay_) return idle_since_ + idle_delay_;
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
  const bool with_frames = !waiters_[static_cast<std::size_t>(Quiet::checkpoint)].empty();
  start_sweep<&Quiescence::count>(pe_, StepMode::when_idle, {with_frames},
                                  [this](const WaveCounts& counts) { conclude(counts); });
}

void Quiescence::drain_services() {
  pe_.each_service([](Service& service) { service.drain(); });
}

WaveCounts Quiescence::count(bool with_frames) {
  outside_counted_ = outside_.any();
  return {.traffic = pe_.outbox.traffic(),
          .outside = outside_,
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
    if (serve_waiters(counts)) {
      if (wanted()) look_again(false);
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
  } else if (wanted() || report_prepared_ || unchanged || (balanced && counts.sleepers == 0)) {
    // Totals that stand still and do not balance mean that some service holds messages back.
    return look_again(unchanged);
  }
  idle_since_ = pe_.transport.now();
  idle_delay_ = std::min(2 * idle_delay_, kLongestIdleDelay);
}

bool Quiescence::serve_waiters(const WaveCounts& counts) {
  if (counts.outside.holds_off_checkpoint()) return false;
  for (std::vector<Reply>& list : waiters_) {
    const bool is_programs = &list == &waiters_[static_cast<std::size_t>(Quiet::program)];
    if (is_programs && counts.outside.any()) return false;
    if (list.empty()) continue;
    for (const Reply& reply : list) reply.deliver({std::as_bytes(std::span(&counts.frames, 1))});
    list.clear();
    return true;
  }
  if (tasks_done_ != pe_.topology().num_processes()) return false;
  tasks_done_ = 0;
  pe_.service<Shutdown>().pause();
  return true;
}

}  // namespace amulet::detail
