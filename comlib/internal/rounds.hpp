// A route's rounds: when every source has ended one, and when its messages have all been run.
//
// A built-in kind moves a round's data as soon as this PE's sources have ended it. The rest happens
// only for a round that somebody has asked about. docs/protocols.md has the invariants.
// 1. The round closes. A staged exchange shows that by itself. Otherwise the PEs report their ends
//    up the PE tree, and PE 0 sends the news down.
// 2. Each PE joins a wave: it starts a new epoch of receipts, and reports the old one's balance,
//    and then any later changes. When all have reported and the sum is 0, the round has finished,
//    and PE 0 sends that news down.
//
// An `end_round` within a scope adds a ticket to its round, which `on_finish` redeems.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "amulet/comlib/internal/exchange.hpp"
#include "amulet/comlib/internal/round_notes.hpp"
#include "amulet/comlib/internal/round_sources.hpp"
#include "amulet/runtime/control/pe_tree.hpp"

namespace amulet::detail {

class Rounds final : Deferred, Alarm {
 public:
  /// Every wave waits for the receipts of this epoch. The other three take turns at being open.
  static constexpr std::uint64_t kAnyEarlierEpoch = 0;
  static constexpr std::uint64_t kFirstEpoch = 1;

  Rounds(Instance& instance, Callback<> on_finish);
  ~Rounds() { pe_.scheduler.cancel(*this); }
  /// The strategy has been built.
  void start();

  /// The one that is open.
  std::uint64_t epoch() const { return epoch_; }
  std::uint64_t issue(std::uint64_t count) {
    balance_[epoch_] += count;
    return epoch_;
  }
  void redeem(std::uint64_t epoch, std::uint64_t count);
  void weigh(std::uint64_t parcels, std::uint64_t bytes) {
    load_.parcels += parcels;
    load_.bytes += bytes;
  }

  /// These two throw unless `source` is one.
  void end(Object* source);
  Future<void> await_last(Object* source);
  void receive(int from, Bytes packed);
  /// Sources may have gone.
  void review();
  /// Has the PEs find out when `round` has finished. Some source has ended it.
  void ask_about(std::uint64_t round);
  void ask_about_all() { ask_about(sources_.furthest()); }

  // From the strategy.
  void some_have_ended(std::uint64_t round);
  void all_have_ended(std::uint64_t round);
  void strategy_ran();
  /// On PE 0: what a PE sent in a round, on average, when the PEs last reported their ends.
  const Load& mean_load() const { return mean_load_; }

  const RoundSources& sources() const { return sources_; }
  /// Whether this PE is in a wave.
  bool is_counting() const { return counting_; }
  /// Whether that waits for the receipts of `epoch`.
  bool awaits(std::uint64_t epoch) const;
  bool is_idle() const;
  /// Of all epochs, modulo 2^64.
  std::uint64_t unredeemed() const;
  void report(std::vector<std::string>& lines) const;

  /// A source whose home is here, once for each round that it has ended and that has not closed.
  std::vector<Key> unclosed_ends() const;
  /// Takes those, from any PE of the job that was checkpointed.
  void resume_ends(const std::vector<Key>& ends);
  /// In a quiet job, on PE 0: the deliveries that the wave waits for. Elsewhere, 0.
  std::uint64_t overdue() const { return counting_ ? balance_[kAnyEarlierEpoch] : 0; }
  /// On PE 0: starts in a wave that waits for so many.
  void resume_overdue(std::uint64_t deliveries);

 private:
  struct Child {
    std::uint64_t ended = 0;
    std::uint64_t asked = 0;  ///< As far as this PE knows.
    bool has_sources = false;
  };
  /// A source that is away from its home. It stays here until its ends have been counted there, so
  /// that its `round_done` cannot overtake them.
  struct Guest {
    Hold hold;
    std::uint64_t uncounted = 0;
    std::vector<Reply> waiting;
  };
  /// Runs one of this object's functions between methods.
  template <void (Rounds::*Function)()>
  struct Between final : Deferred {
    explicit Between(Rounds& rounds) : rounds(rounds) {}
    void run() override { (rounds.*Function)(); }

    Rounds& rounds;
  };

  // The sources' side, in rounds.cpp.
  void tell(int to, const round_note::Any& note);
  int home_of(const Key& source) const;
  void send_end(const Key& source, Hold hold, Tickets tickets);
  void send_wait(const Key& source, const Reply& reply);
  void count_end(const Key& source, const Tickets& tickets);
  void take(int from, const round_note::SourceEnded& note);
  void take(int from, const round_note::EndCounted& note);
  void take(int from, const round_note::SourceWaits& note);
  void flush_for_guests() { instance_.flush(comlib::Reason::round); }
  void advance();
  void end_here();

  // Closing and counting, in round_waves.cpp.
  std::uint64_t closed() const { return std::max(closed_, waves_ == 0 ? 0 : closed_by_marks_); }
  std::uint64_t closing_epoch() const {
    return (epoch_ == kFirstEpoch ? Exchange::kEpochs : epoch_) - 1;
  }
  round_note::Status status() const { return {asked_, sources_.has_any(), unsteady_}; }
  void raise_asked(std::uint64_t round);
  Child& hear_from(int child, const round_note::Status& status);
  void become_unsteady();
  void take(int from, const round_note::Prompt& note);
  void take(int from, const round_note::Ended& note);
  void take(int from, const round_note::Count& note);
  void take(int from, const round_note::News& note);
  void prompt_children();
  void report_ends();
  void tell_children(const round_note::News& news);
  void send_news();
  void join_wave();
  void end_wave(std::uint64_t finished);
  void finish();
  void run() override;
  void ring() override;

  Instance& instance_;
  Pe& pe_;
  Callback<> on_finish_;
  RoundSources sources_;
  TreeLinks tree_;
  std::vector<Child> children_;
  Between<&Rounds::advance> advancing_{*this};
  Between<&Rounds::flush_for_guests> flushing_{*this};

  std::map<Key, Guest> guests_;
  std::multimap<std::uint64_t, Reply> waiters_;  ///< By round.
  std::map<std::uint64_t, Tickets> tickets_;     ///< By round.
  comlib::RoundSummary load_;                    ///< Sent since the last round ended here.
  comlib::RoundSummary summary_;                 ///< The subtree's, since the last report.
  comlib::RoundSummary closing_summary_;
  Load mean_load_;

  /// Whether each round is a wave of its own, as `on_finish` and a user's kind need.
  bool stepwise_ = false;
  bool unsteady_ = false;
  // Numbers of rounds. The first is always watched, which makes the route known on every PE.
  std::uint64_t watched_ = 1;
  std::uint64_t begun_ = 0;
  std::uint64_t asked_ = 0;
  std::uint64_t last_unmarked_ = 0;  ///< The last to have ended here that only the tree can close.
  std::uint64_t reported_ = 0;
  std::uint64_t closed_ = 0;  ///< By the tree.
  std::uint64_t closed_by_marks_ = 0;
  std::uint64_t covered_ = 0;  ///< By the present wave.
  std::uint64_t finished_ = 0;

  std::uint64_t waves_ = 0;  ///< That have ended.
  std::uint64_t epoch_ = kFirstEpoch;
  std::array<std::uint64_t, Exchange::kEpochs> balance_{};
  bool counting_ = false;
  bool counted_ = false;  ///< Whether the first count of the wave has gone.
  bool overdue_ = false;  ///< Whether the wave came out of a checkpoint.
  std::size_t first_counts_ = 0;
  round_note::Count from_children_{.covered = UINT64_MAX};  ///< The rest of what those said.
  bool last_was_waited_ = false;                            ///< On PE 0, as is the next.
  bool has_news_ = false;
  /// While the alarm is set, which would not hold off quiescence.
  std::optional<InFlight> collecting_stragglers_;
};

/// Has checkpoints keep the state of rounds.
void register_saved_rounds();

}  // namespace amulet::detail
