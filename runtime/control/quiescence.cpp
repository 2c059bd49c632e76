// The waves that count messages, and PE 0's verdict on them.
#include "amulet/runtime/control/quiescence.hpp"

#include <algorithm>

#include "amulet/runtime/control/deadlock.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

/// With no waiter, PE 0 idles this long before it looks. Time never decides the verdict.
constexpr Duration kFirstPatience = std::chrono::milliseconds(100);
constexpr Duration kLastPatience = std::chrono::milliseconds(1600);

void wave(Pe& pe, const Message& /*message*/, bool drain, bool count_frames) {
  pe.service<Quiescence>().begin_wave(drain, count_frames);
}

void wave_answer(Pe& pe, const Message& /*message*/, const WaveCounts& counts) {
  pe.service<Quiescence>().add_answer(counts);
}

void want_quiet(Pe& pe, const Message& /*message*/, Quiet purpose, const Reply& reply) {
  pe.service<Quiescence>().add_waiter(purpose, reply);
}

void task_done(Pe& pe, const Message& /*message*/) { pe.service<Quiescence>().count_task_done(); }

}  // namespace

Future<void> await_quiet(Quiet purpose, const char* verb) {
  auto [future, reply] = expect<void>(verb);
  post<&want_quiet>(this_pe(), 0, {}, purpose, reply);
  return std::move(future);
}

Future<std::uint64_t> count_frames_when_quiet(const char* verb) {
  auto [future, reply] = expect<std::uint64_t>(verb);
  post<&want_quiet>(this_pe(), 0, {}, Quiet::checkpoint, reply);
  return std::move(future);
}

void announce_task_done() { post<&task_done>(this_pe(), 0, {}); }

Quiescence::Quiescence(Pe& pe)
    : pe_(pe), tree_(tree_links(pe.topology(), 0, pe.rank)), patience_(kFirstPatience) {}

bool Quiescence::wanted() const {
  return tasks_done_ == pe_.topology().num_processes() ||
         std::ranges::any_of(waiters_, [](const auto& list) { return !list.empty(); });
}

void Quiescence::add_waiter(Quiet purpose, const Reply& reply) {
  waiters_[static_cast<std::size_t>(purpose)].push_back(reply);
  if (!in_wave_) begin_wave(false);
}

void Quiescence::count_task_done() {
  ++tasks_done_;
  if (!in_wave_ && wanted()) begin_wave(false);
}

Duration Quiescence::watch_for_deadlock() {
  if (pe_.rank != 0 || in_wave_) return Duration::max();
  const Duration now = pe_.transport.now();
  if (traffic_seen_ != pe_.scheduler.traffic) {
    traffic_seen_ = pe_.scheduler.traffic;
    idle_since_ = now;
    patience_ = kFirstPatience;
  }
  if (now < idle_since_ + patience_) return idle_since_ + patience_;
  begin_wave(false);
  return now;
}

void Quiescence::begin_wave(bool drain, bool count_frames) {
  counts_frames_ = count_frames || !waiters_[static_cast<std::size_t>(Quiet::checkpoint)].empty();
  in_wave_ = true;
  gathered_ = {};
  answers_due_ = tree_.children.size();
  post_each<&wave>(pe_, tree_.children, {.control = true}, drain, counts_frames_);
  if (drain) pe_.each_service([](Service& service) { service.drain(); });
  if (answers_due_ == 0) pe_.scheduler.when_idle(*this);
}

void Quiescence::add_answer(const WaveCounts& counts) {
  gathered_.traffic.sent += counts.traffic.sent;
  gathered_.traffic.received += counts.traffic.received;
  gathered_.sleepers += counts.sleepers;
  gathered_.frames += counts.frames;
  if (--answers_due_ == 0) pe_.scheduler.when_idle(*this);
}

void Quiescence::run() {
  WaveCounts counts = gathered_;
  counts.traffic.sent += pe_.scheduler.traffic.sent;
  counts.traffic.received += pe_.scheduler.traffic.received;
  counts.sleepers += pe_.scheduler.has_alarms() ? 1 : 0;
  if (counts_frames_) counts.frames += pe_.scheduler.activities().size();
  in_wave_ = false;
  if (pe_.rank == 0) return conclude(counts);
  post<&wave_answer>(pe_, tree_.parent, {.control = true}, counts);
}

void Quiescence::conclude(const WaveCounts& counts) {
  const bool balanced = counts.traffic.sent == counts.traffic.received;
  const bool unchanged = std::exchange(previous_, counts) == counts;
  // The next wave starts from a message, so that PE 0 polls between the two.
  const auto look_again = [&](bool drain) {
    in_wave_ = true;
    post<&wave>(pe_, 0, {.control = true}, drain, false);
  };
  if (balanced && unchanged) {
    previous_.reset();
    if (serve_waiters(counts)) {
      if (wanted()) look_again(false);
      return;
    }
    if (counts.sleepers == 0) {
      if (std::exchange(report_prepared_, true)) {
        in_wave_ = true;
        return report_deadlock(pe_);
      }
      prepare_deadlock_report(pe_);
      return look_again(false);
    }
  } else if (wanted() || report_prepared_ || unchanged || (balanced && counts.sleepers == 0)) {
    return look_again(unchanged);
  }
  idle_since_ = pe_.transport.now();
  patience_ = std::min(2 * patience_, kLastPatience);
}

bool Quiescence::serve_waiters(const WaveCounts& counts) {
  for (std::vector<Reply>& list : waiters_) {
    if (list.empty()) continue;
    for (const Reply& reply : std::exchange(list, {})) emit(reply, counts.frames);
    return true;
  }
  if (tasks_done_ != pe_.topology().num_processes()) return false;
  tasks_done_ = 0;
  pe_.service<Shutdown>().pause();
  return true;
}

}  // namespace amulet::detail
