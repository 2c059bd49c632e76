// Finds out when all the work of a `finish` has ended.
//
// Each piece of the work carries a Ticket. A PE where one is redeemed has a *share* in the scope,
// which counts the tickets redeemed and issued there. Once nothing holds the share and no ticket
// has come for a moment, the PE sends the counts to the scope's *home*, and forgets the scope. The
// scope has ended when the home's counts are all zero. docs/protocols.md has the invariants.
#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "amulet/runtime/control/generation_counts.hpp"
#include "amulet/runtime/control/scope_hold.hpp"
#include "amulet/runtime/messages/outbox.hpp"
#include "amulet/runtime/scheduler/alarm.hpp"
#include "amulet/runtime/tasks/future.hpp"

namespace amulet::detail {

class Scopes;

/// The tickets of work that has been combined into one piece, such as a round's contributions.
class Tickets {
 public:
  using Entry = std::pair<Ticket, std::uint64_t>;

  bool empty() const { return entries_.empty(); }
  /// A ticket may occur in several entries, each with a count.
  const std::vector<Entry>& entries() const { return entries_; }

  void add(const Ticket& ticket, std::uint64_t count = 1);
  void add(const Tickets& other);

  [[gnu::always_inline]] void pup(auto& p) {
    bool any = !empty();
    p | any;
    if (any) p.aside([&](auto& copy) { copy | entries_; });
  }

 private:
  std::vector<Entry> entries_;
};

class ScopeShare final : public ScopeAccount, public Pooled, Alarm {
 public:
  ScopeShare(Scopes& scopes, const Ticket& first);
  ~ScopeShare();

  std::uint64_t scope() const { return issuing.scope; }
  /// Tells the home of an exception that nobody in the scope has caught.
  void fail(const std::string& error);

 private:
  friend Scopes;
  friend ScopeHold;

  /// Moves the account's two counts into `counts_`.
  void book();
  void wait_for_lull();
  void ring() override;

  Scopes& scopes_;
  GenerationCounts counts_;
  std::uint64_t holds_ = 0;
  bool booked_lately_ = false;  ///< Tickets have been booked since the alarm was set.
  bool has_failed_ = false;
  std::optional<InFlight> waiting_;  ///< While the alarm is set.
};

class Scopes {
 public:
  explicit Scopes(Pe& pe);
  ~Scopes();

  Outbox& outbox() const { return outbox_; }

  /// Redeems a ticket `count` times, and returns the share in which its work is to run.
  [[gnu::always_inline]] ScopeAccount& redeem(const Ticket& ticket, std::uint64_t count = 1) {
    if (recent_->redeeming != ticket) [[unlikely]] {
      find_share(ticket.scope, ticket.generation);
    }
    recent_->redeemed += count;
    return *recent_;
  }
  /// For work that will not be done.
  void redeem(const Tickets& tickets) {
    for (const auto& [ticket, count] : tickets.entries()) redeem(ticket, count);
  }
  /// Redeems `ticket` for `count` of `widened(ticket)`, which may be in use already.
  void split(const Ticket& ticket, std::uint64_t count);
  /// A later generation, for the work of a collective of all PEs. That and all that it causes are
  /// *wide*: in a large job their reports go up the PE tree, as the home could not take one from
  /// each.
  static Ticket widened(const Ticket& ticket) {
    return {ticket.scope, (ticket.generation + 1) | kWide};
  }
  /// The share of the code that is running, or null.
  ScopeShare* present() const { return static_cast<ScopeShare*>(outbox_.scope()); }

  /// Opens a scope whose home is this PE, and returns its first ticket. `ended` becomes ready as
  /// it ends. Reports say that it began at `file` and `line`.
  Ticket open(Future<void>& ended, const char* file, unsigned line);
  /// Redeems `tickets`, and runs `work` so that each of their scopes waits for all that it causes.
  void run_for(const Tickets& tickets, const std::function<void()>& work);

  /// Tells each home what is left of its scope here, for the deadlock report.
  void prepare_report();
  /// "scope 0.7": the home, and a serial.
  static std::string name_of(std::uint64_t scope);

 private:
  friend ScopeShare;
  friend class ScopeRelay;
  class Home;

  static constexpr std::uint64_t kWide = std::uint64_t{1} << 62;

  /// How often a scope has come back to this PE, for how long its share should wait for more.
  struct Visits {
    std::uint64_t scope = 0;
    Duration first{};
    int reports = 0;
  };

  static int home_of(std::uint64_t scope);
  /// How long to wait for more of a scope before reporting.
  Duration lull_for(std::uint64_t scope);
  void find_share(std::uint64_t scope, std::uint64_t generation);
  Home& add_home();
  Visits& visits_of(std::uint64_t scope);
  void report(ScopeShare& share);
  void count_at_home(std::uint64_t scope, const GenerationCounts& counts);

  static void scope_counts(Pe& pe, const Message& message, const GenerationCounts& counts);
  static void scope_error(Pe& pe, const Message& message, const std::string& error);
  static void scope_leftovers(Pe& pe, const Message& message, std::uint64_t holds,
                              std::int64_t tickets);

  Pe& pe_;
  Outbox& outbox_;
  ScopeAccount nobody_;
  ScopeAccount* recent_ = &nobody_;
  boost::unordered_flat_map<std::uint64_t, std::unique_ptr<ScopeShare>> shares_;
  boost::unordered_flat_map<std::uint64_t, Ref<Home>> homes_;
  std::vector<Visits> visits_;  ///< A few, each overwritten by a later scope.
  std::uint64_t opened_ = 0;
};

/// While it lives, whatever runs on its PE is part of a scope. With no scope it does nothing.
class InScope {
 public:
  /// Redeems `ticket`.
  [[gnu::always_inline]] InScope(Scopes& scopes, const Ticket& ticket, std::uint64_t count = 1) {
    if (ticket) [[unlikely]] {
      enter(scopes, scopes.redeem(ticket, count));
    }
  }
  [[gnu::always_inline]] InScope(Scopes& scopes, const ScopeHold& hold) {
    if (hold.share() != nullptr) [[unlikely]] {
      enter(scopes, *hold.share());
    }
  }
  InScope(const InScope&) = delete;
  InScope& operator=(const InScope&) = delete;
  [[gnu::always_inline]] ~InScope() {
    if (outbox_ != nullptr) [[unlikely]] {
      outbox_->return_to_scope(outer_);
    }
  }

 private:
  [[gnu::always_inline]] void enter(const Scopes& scopes, ScopeAccount& share) {
    outbox_ = &scopes.outbox();
    outer_ = outbox_->enter_scope(share);
  }

  Outbox* outbox_ = nullptr;
  ScopeAccount* outer_ = nullptr;
};

}  // namespace amulet::detail
