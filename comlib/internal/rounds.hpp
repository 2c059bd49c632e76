// A route's rounds: when every source has ended one, and when its messages have all been run.
//
// 1. A source's `end_round` goes to its home. A PE reports up the PE tree when its live sources and
//    its children have ended the round; it prompts the children that it is left waiting for.
// 2. PE 0 closes the round, once the last has finished. Each PE starts a new epoch of receipts, and
//    tells its strategy. A message sent early for the next round is simply waited for too.
// 3. Each PE reports the old epoch's receipts, issued less redeemed, and then any later changes.
//    When all have reported and the sum is 0, the round has finished.
//
// An `end_round` within a scope adds a ticket to its round, which `on_finish` redeems.
#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "amulet/comlib/internal/exchange.hpp"
#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

class Rounds final : Deferred, Alarm {
 public:
  Rounds(Instance& instance, Callback<> on_finish);
  ~Rounds() { pe_.scheduler.cancel(*this); }

  /// That of the round that is open, modulo Exchange::kEpochs.
  std::uint64_t epoch() const { return closed_ % Exchange::kEpochs; }
  std::uint64_t issue(std::uint64_t count) {
    balance_[epoch()] += count;
    return epoch();
  }
  void redeem(std::uint64_t epoch, std::uint64_t count);
  void weigh(const comlib::Parcel& parcel) {
    summary_.parcels += parcel.count();
    summary_.bytes += parcel.count() * parcel.size();
  }

  /// Throws unless `source` is one.
  void end(const Object* source);
  void receive(int from, Bytes packed);
  /// Sources may have gone.
  void review();
  void strategy_ran();
  void report(std::vector<std::string>& lines) const;

  /// A source whose home is here, once for each round that it has ended and that has not closed.
  std::vector<Key> unclosed_ends() const;
  /// Takes those, from any PE of the job that was checkpointed.
  void resume_ends(const std::vector<Key>& ends);
  /// In a quiet job, on PE 0: the deliveries that the closed round waits for. Elsewhere, 0.
  std::uint64_t overdue() const { return balance_[closing_epoch()]; }
  /// On PE 0: starts with a closed round that waits for so many.
  void resume_overdue(std::uint64_t deliveries);

 private:
  struct Note {
    enum class Kind : std::uint8_t { source_ended, prompt, ended, close, first_count, count };

    Kind kind = Kind::source_ended;
    std::uint64_t number = 0;  ///< Of rounds; or in a count, of receipts, modulo 2^64.
    Key source{};
    comlib::RoundSummary summary{};
    Tickets tickets{};
  };
  struct Child {
    std::uint64_t ended = 0;
    std::set<std::uint64_t> ended_early;  ///< Rounds whose notes have overtaken an earlier one.
    std::uint64_t prompted = 0;
  };

  void tell(int to, const Note& note);
  Collection* sources() const;
  bool is_live(const Key& key) const;
  void count_end(const Key& key, const Tickets& tickets);
  Tickets take_tickets(std::uint64_t round);
  /// The live sources whose home is here.
  std::vector<Key> home_sources() const;
  void list_missing();
  bool children_have_ended();
  void advance();
  void close_if_due();
  void close(const comlib::RoundSummary& summary);
  std::uint64_t closing_epoch() const { return (closed_ - 1) % Exchange::kEpochs; }
  std::uint64_t& closing_balance() { return balance_[closing_epoch()]; }
  void run() override;
  void ring() override;

  Instance& instance_;
  Pe& pe_;
  Callback<> on_finish_;
  TreeLinks tree_;
  std::vector<Child> children_;

  boost::unordered_flat_map<Key, std::uint64_t> ends_;  ///< By source, in rounds from `ended_` on.
  boost::unordered_flat_set<Key> missing_;
  comlib::RoundSummary summary_;
  std::map<std::uint64_t, Tickets> tickets_;  ///< By round, from 1.
  std::uint64_t begun_ = 0;
  std::uint64_t ended_ = 0;
  std::uint64_t closed_ = 0;
  bool finishing_ = false;  ///< On PE 0: whether the last closed round has yet to finish.

  std::array<std::uint64_t, Exchange::kEpochs> balance_{};
  std::size_t counts_due_ = 0;
  bool counted_ = true;  ///< Whether the first count of the last closed round has gone.
  std::optional<InFlight>
      counting_;  ///< While the alarm is set, which would not hold off quiescence.
};

/// Has checkpoints keep the state of rounds.
void register_saved_rounds();

}  // namespace amulet::detail
