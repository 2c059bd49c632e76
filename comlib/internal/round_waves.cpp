// Closes the rounds that somebody has asked about, and counts their messages in.
#include <algorithm>
#include <numeric>

#include "amulet/comlib/internal/probe.hpp"
#include "amulet/comlib/internal/rounds.hpp"

namespace amulet::detail {
namespace {

/// Stragglers are counted together for this long.
constexpr Duration kCountingDelay = std::chrono::microseconds(5);

}  // namespace

void Rounds::raise_asked(std::uint64_t round) {
  asked_ = std::max(asked_, round);
  begun_ = std::max(begun_, round);
}

Rounds::Child& Rounds::hear_from(int child, const round_note::Status& status) {
  Child& known = children_[std::ranges::find(tree_.children, child) - tree_.children.begin()];
  known.asked = std::max(known.asked, status.asked);
  known.has_sources = known.has_sources || status.has_sources;
  raise_asked(status.asked);
  if (status.unsteady) become_unsteady();
  return known;
}

/// From now on every round is watched, and the PEs between here and PE 0 prompt all their children.
void Rounds::become_unsteady() {
  if (std::exchange(unsteady_, true)) return;
  if (pe_.rank != 0) return tell(tree_.parent, round_note::Ended{status(), reported_});
  if (std::exchange(watched_, UINT64_MAX) != UINT64_MAX) send_news();
}

void Rounds::take(int /*from*/, const round_note::Prompt& note) {
  raise_asked(note.asked);
  advance();
}

void Rounds::prompt_children() {
  for (std::size_t i = 0; i < children_.size(); ++i) {
    Child& child = children_[i];
    const bool will_ask = child.has_sources && !unsteady_ && asked_ <= watched_;
    if (child.asked >= asked_ || will_ask) continue;
    child.asked = asked_;
    tell(tree_.children[i], round_note::Prompt{asked_});
  }
}

void Rounds::take(int from, const round_note::Ended& note) {
  Child& child = hear_from(from, note.status);
  child.ended = std::max(child.ended, note.rounds);
  summary_.parcels += note.summary.parcels;
  summary_.bytes += note.summary.bytes;
  advance();
}

void Rounds::report_ends() {
  if (last_unmarked_ <= closed()) return;
  std::uint64_t ready = std::min(sources_.ended(), asked_);
  for (const Child& child : children_) ready = std::min(ready, child.ended);
  if (pe_.rank != 0) {
    if (ready <= reported_) return;
    reported_ = ready;
    return tell(tree_.parent, round_note::Ended{status(), ready, std::exchange(summary_, {})});
  }
  if (counting_ || ready <= closed()) return;
  closed_ = stepwise_ ? finished_ + 1 : ready;
  closing_summary_ = std::exchange(summary_, {});
  closing_summary_.costs = pe_.service<Probe>().known();
  const auto shares =
      static_cast<double>((closed_ - std::exchange(reported_, closed_)) * pe_.num_pes);
  mean_load_ = {static_cast<double>(closing_summary_.parcels) / shares,
                static_cast<double>(closing_summary_.bytes) / shares};
  send_news();
  join_wave();
}

void Rounds::tell_children(const round_note::News& news) {
  for (std::size_t i = 0; i < children_.size(); ++i) {
    children_[i].asked = std::max(children_[i].asked, news.closed);
    tell(tree_.children[i], news);
  }
}

void Rounds::send_news() {
  has_news_ = false;
  tell_children({waves_, finished_, closed_, watched_, overdue_, closing_summary_});
}

void Rounds::take(int /*from*/, const round_note::News& note) {
  tell_children(note);
  watched_ = std::max(watched_, note.watched);
  if (note.overdue && waves_ == 0) overdue_ = counting_ = counted_ = true;
  if (note.waves > waves_) end_wave(note.finished);
  if (note.closed > closed_) {
    closed_ = note.closed;
    closing_summary_ = note.summary;
    raise_asked(closed_);
  }
  if (overdue_) pe_.scheduler.eventually(*this);
  advance();
}

void Rounds::resume_overdue(std::uint64_t deliveries) {
  overdue_ = counting_ = counted_ = true;
  balance_[kAnyEarlierEpoch] += deliveries;
  send_news();
  pe_.scheduler.eventually(*this);
}

void Rounds::join_wave() {
  if (counting_ || closed() <= finished_) return;
  instance_.seal_bundles();  // Their open runs have the old epoch.
  counting_ = true;
  counted_ = false;
  covered_ = stepwise_ ? finished_ + 1 : closed();
  epoch_ = (epoch_ % (Exchange::kEpochs - 1)) + kFirstEpoch;
  pe_.scheduler.eventually(*this);
  if (instance_.carrier() == nullptr) {
    pe_.outbox.flush();
    Channel& top = *instance_.channels.front();
    top.strategy->close_round(top.link, closing_summary_);
  } else if (closed_by_marks_ < covered_ && !instance_.is_exchanging()) {
    instance_.flush(comlib::Reason::round);
  } else {
    for (HopBundles* each : instance_.hop_bundles) each->hurry();
  }
}

bool Rounds::awaits(std::uint64_t epoch) const {
  return counting_ && (epoch == kAnyEarlierEpoch || epoch == closing_epoch());
}

std::uint64_t Rounds::unredeemed() const { return std::reduce(balance_.begin(), balance_.end()); }

void Rounds::strategy_ran() {
  if (counting_ && !counted_ && instance_.carrier() == nullptr) pe_.scheduler.eventually(*this);
}

void Rounds::redeem(std::uint64_t epoch, std::uint64_t count) {
  balance_[epoch] -= count;
  if (count == 0 || !awaits(epoch) || !counted_) return;
  if (pe_.rank == 0) return pe_.scheduler.eventually(*this);
  if (collecting_stragglers_) return;
  collecting_stragglers_.emplace(pe_.outbox);
  pe_.scheduler.set(*this, pe_.transport.now() + kCountingDelay);
}

void Rounds::ring() {
  collecting_stragglers_.reset();
  pe_.scheduler.eventually(*this);
}

/// A child may join a wave before its parent does.
void Rounds::take(int from, const round_note::Count& note) {
  hear_from(from, note.status);
  balance_[kAnyEarlierEpoch] += note.receipts;
  if (note.is_first) {
    ++first_counts_;
    from_children_.waited = from_children_.waited || note.waited;
    from_children_.covered = std::min(from_children_.covered, note.covered);
    from_children_.tickets.add(note.tickets);
  }
  pe_.scheduler.eventually(*this);
  advance();
}

void Rounds::run() {
  if (!counting_) return;
  const bool is_first = !counted_;
  if (is_first) {
    const bool held_up = instance_.carrier() == nullptr && instance_.is_exchanging();
    if (first_counts_ < children_.size() || held_up) return;
    counted_ = true;
    first_counts_ = 0;
    from_children_.waited = from_children_.waited || !waiters_.empty();
    from_children_.covered = std::min(from_children_.covered, covered_);
    if (auto own = tickets_.extract(covered_)) from_children_.tickets.add(own.mapped());
  }
  std::uint64_t& receipts = balance_[kAnyEarlierEpoch];
  receipts += std::exchange(balance_[closing_epoch()], 0);
  if (pe_.rank == 0) return receipts == 0 ? finish() : void();
  if (!is_first && receipts == 0) return;
  round_note::Count count;
  if (is_first) count = std::exchange(from_children_, {.covered = UINT64_MAX});
  count.status = status();
  count.receipts = std::exchange(receipts, 0);
  count.is_first = is_first;
  tell(tree_.parent, count);
}

void Rounds::finish() {
  const round_note::Count all = std::exchange(from_children_, {.covered = UINT64_MAX});
  const std::uint64_t rounds = std::min(all.covered, covered_);
  // A program that has waited for two rounds in a row is likely to wait for the next.
  if (std::exchange(last_was_waited_, all.waited) && all.waited && rounds == finished_ + 1) {
    watched_ = std::max(watched_, rounds + 1);
  }
  end_wave(rounds);
  if (on_finish_) pe_.scopes.run_for(all.tickets, [&] { on_finish_(); });
  has_news_ = true;
  advance();  // If that closes the next round, one note tells of both.
  if (has_news_) send_news();
}

void Rounds::end_wave(std::uint64_t finished) {
  invariant(counting_ || waves_ == 0, "a wave ends only once every PE has joined it");
  instance_.used = true;
  ++waves_;
  finished_ = finished;
  counting_ = overdue_ = false;
  while (!waiters_.empty() && waiters_.begin()->first <= finished_) {
    waiters_.extract(waiters_.begin()).mapped().deliver({});
  }
}

}  // namespace amulet::detail
