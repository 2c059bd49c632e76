// A stream of numbered rounds that every member pays in order, and how payments reach the root.
//
// A PE closes a round when it has heard of it, its children have closed it, and no resident owes
// it; it then reports to its parent. Whatever is paid later, by migrants and newcomers, follows in
// reports of its own. Values wait for the PE's coroutines too, so they may travel apart. The root
// settles the rounds in order, and fires each when its values are as many as its takers.
#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "amulet/runtime/collectives/fanout.hpp"
#include "amulet/runtime/collectives/ledger.hpp"
#include "amulet/runtime/collectives/requests.hpp"
#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

class Stream;
struct Postbox;

/// What all of a round's contributions must agree on.
struct RoundSignature : Pooled {
  std::uint64_t kind_key = 0;  ///< Of the values' Partial, or 0.
  Recipient recipient;
  Tickets tickets{};  ///< Of the contributions that were made within scopes. These need not agree.

  /// Throws unless they agree.
  void require(std::uint64_t other_kind, const Recipient& other_recipient) const;
  void pup(auto& p) { p | kind_key | recipient | tickets; }
};

struct Round final : Pooled, Answers {
  Round(Stream& stream, std::uint64_t number, bool late)
      : stream(stream), number(number), values_closed(late) {}

  void frames_ended() override;
  void add_failure(std::string error) override;

  Stream& stream;
  const std::uint64_t number;
  std::uint64_t residents = 0;  ///< That will pay this round next.
  Ledger ledger;
  std::unique_ptr<RoundSignature> signature;
  std::uint32_t closed_children = 0;
  std::uint32_t children_with_values_closed = 0;
  bool closure_unreported = false;
  bool values_closed;
  bool listed = false;

  /// At the root: a broadcast's. It is redeemed as the round settles, for a ticket to each member
  /// that took it, and once more as `reply` is answered.
  Ticket ticket;

  // At the root, for a broadcast whose results are wanted.
  Reply reply;
  bool failed = false;  ///< The reply has been sent an error.
  Payload payload;
};

class Stream : Deferred {
 public:
  enum class Kind : std::uint8_t { broadcasts, contributions };

  /// The start of a report. A ledger follows, and then any partial result and signature.
  struct Report {
    std::uint64_t round = 0;
    int sender = 0;
    Kind kind = Kind::broadcasts;
    bool closes = false;
    bool closes_values = false;
    bool has_values = false;
  };

  Stream(Collection& collection, const TreeLinks& tree, Kind kind);
  virtual ~Stream() = default;

  void join(std::uint64_t next) {
    ++round(next).residents;
    if (++residents_ == 1 || next < lowest_) lowest_ = next;
  }
  void leave(std::uint64_t next);
  void resign(const StreamPosition& cursor);
  /// Books members that start at round `next`, at the root.
  void expect(std::uint64_t next, std::uint64_t members) { round(next).ledger.expect(members); }

  void add_report(const Report& report, Unpacker& unpacker);
  /// At the root: a member has thrown.
  void fail(std::uint64_t number, const std::string& error);
  /// The rounds before `count` have begun.
  void hear(std::uint64_t count);
  /// From now on, this PE reports each payment at once, without waiting for its round to close.
  void flush_reports();

  std::uint64_t heard() const { return heard_; }
  std::uint64_t settled() const { return settled_; }

 protected:
  Round& round(std::uint64_t number) {
    Round* recent = recent_[number % recent_.size()].get();
    return recent != nullptr && recent->number == number ? *recent : find_or_add(number);
  }
  Round* find(std::uint64_t number) const;
  /// A resident takes `current`, its next round.
  [[gnu::always_inline]] void pay(Round& current, StreamPosition& cursor) {
    invariant(cursor.next == current.number && current.residents != 0,
              "a resident pays its rounds in order");
    current.ledger.pay(cursor, true);
    cursor = {.next = current.number + 1};
    ++round(cursor.next).residents;
    if (--current.residents == 0) touch(current);
  }
  /// Has `round` looked at when the present handler returns.
  void touch(Round& round);
  bool is_root() const { return tree_.parent < 0; }
  /// Of the rounds kept here, in order.
  std::vector<std::uint64_t> numbers() const;

  /// At the root.
  virtual void on_settled() {}
  virtual bool wants_values(const Round& round) const = 0;
  virtual void fire(Round& round) = 0;
  /// This PE has paid `round`, and waits only for children.
  virtual void on_waiting_for_children(std::uint64_t /*round*/) {}
  /// This PE has reported all the values of its subtree that were not late.
  virtual void on_values_closed(std::uint64_t /*round*/) {}
  virtual void on_child_closed(int /*child*/, std::uint64_t /*round*/) {}

  Collection& collection_;
  Pe& pe_;
  const TreeLinks& tree_;

 private:
  friend Round;

  Round& find_or_add(std::uint64_t number);
  void swap_in(std::unique_ptr<Round>& slot, std::uint64_t number);
  void erase(const Round& round);
  bool owed_here(std::uint64_t number) const { return residents_ != 0 && lowest_ <= number; }
  void run() override;
  void close_rounds();
  Postbox to_parent() const;
  void report_ledger(Round& round);
  bool report(Round& round);
  void settle();
  void conclude(Round& round);

  std::array<std::unique_ptr<Round>, 4> recent_;
  /// Those whose slot above another has taken.
  boost::unordered_flat_map<std::uint64_t, std::unique_ptr<Round>> displaced_;
  std::vector<Round*> touched_;
  std::uint64_t residents_ = 0;
  std::uint64_t lowest_ = 0;  ///< No resident's next round is lower.
  std::uint64_t heard_ = 0;
  std::uint64_t closed_ = 0;
  std::uint64_t settled_ = 0;
  Kind kind_;
  bool flushing_reports_ = false;
};

template <>
inline constexpr bool is_flat<Stream::Report> = true;

}  // namespace amulet::detail
