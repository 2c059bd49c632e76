// A collection's rounds of contribute and allreduce, and the delivery of their results in order.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "amulet/runtime/collectives/lead_limit.hpp"
#include "amulet/runtime/collectives/stream.hpp"

namespace amulet::detail {

class Contributions final : public Stream {
 public:
  /// A result on its way to one object.
  struct Delivery {
    Target callback;
    OwnedBody value;
    Ticket ticket{};
  };

  Contributions(Collection& collection, const TreeLinks& tree);

  PartialResult& open(const Object& member, const Handler* kind, const Recipient& recipient);
  void pay(Object& member, FutureBase* waiter);

  /// `serial` counts the allreduce rounds.
  void receive_result(std::uint64_t serial, std::uint64_t round, const Body& result);
  /// How many allreduce results have been handed out here.
  std::uint64_t results() const { return results_; }
  /// If they are fewer than `results`, keeps `message` to run again later, and returns true.
  bool hold_behind(std::uint64_t results, const Message& message);
  /// At the root: the oldest undelivered result for this object has reached it.
  void acknowledge(const Address& address);

  /// At the root: whether every member has resigned.
  bool all_done() { return round(settled()).ledger.empty(); }
  /// At the root: whether a result has yet to reach its object.
  bool has_deliveries() const { return !deliveries_.empty(); }

  /// The rounds that have values on this PE. When the job is quiet, each value is on one PE.
  std::vector<const Round*> open_rounds() const;
  /// At the root: gives a round values from a checkpoint, whose contributors are not counted.
  void resume(std::uint64_t number, const RoundSignature& signature, PartialResult values);
  /// At the root: the results that have not reached their objects, oldest first for each.
  std::vector<const Delivery*> undelivered() const;
  /// At the root: sends a result once its object has had the earlier ones.
  void deliver_in_turn(Delivery delivery);
  /// Whether `message` is the copy in flight of one of these.
  static bool carries_result(const Message& message);

  /// Makes sure that every PE hears of the rounds that any has.
  void spread_word();
  void report(std::vector<std::string>& lines) const;

  LeadLimit lead_limit;

 private:
  struct Result {
    std::uint64_t round;
    OwnedBody value;
  };

  struct Waiter {
    Ref<FutureBase> future;
    ScopeHold scope;
  };

  void warn_if_waiting_too(const Object& member) const;
  void send_result(Round& round);
  bool wants_values(const Round& /*round*/) const override { return true; }
  void fire(Round& round) override;
  void on_waiting_for_children(std::uint64_t round) override;
  void on_child_closed(int child, std::uint64_t round) override;
  void hand_out(std::uint64_t round, const Body& result);
  void send(const Delivery& delivery);
  void note_delivered();

  std::vector<std::uint64_t> children_heard_;  ///< What each is known to have heard of.
  std::multimap<std::uint64_t, Waiter> waiters_;
  std::map<std::uint64_t, Result> early_results_;
  std::uint64_t results_ = 0;
  std::uint64_t fired_ = 0;  ///< At the root: the number of the next round to fire.
  MessageStore behind_results_;
  std::uint64_t undelivered_ = 0;  ///< At the root: how many `deliveries_` holds.
  /// At the root. Messages overtake each other, so an object gets one result at a time.
  std::map<std::pair<std::uint64_t, Key>, std::deque<Delivery>> deliveries_;
};

}  // namespace amulet::detail
