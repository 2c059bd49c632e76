// A collection's broadcasts: numbered by the root, logged on each PE, and run by each member once.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "amulet/runtime/collectives/stream.hpp"

namespace amulet::detail {

class Broadcasts final : public Stream {
 public:
  /// What travels down the tree with the arguments.
  struct Notice {
    std::uint64_t number = 0;
    std::uint64_t floor = 0;  ///< Every member has taken the broadcasts before this.
    int origin = 0;
    HandlerId method = 0;
    bool wants_values = false;
    bool destroys_collection = false;  ///< It destroys the collection.
    bool routed = false;  ///< A strategy takes it to every PE, so it does not go down the tree.
  };

  Broadcasts(Collection& collection, const TreeLinks& tree);
  ~Broadcasts() override;

  /// Notes a broadcast from this PE. Until it has its number, `sender` stays here, so that its next
  /// one cannot overtake; and until all have taken it, it counts as backlog and
  /// `receipt` is not redeemed.
  void note_own(Hold sender, std::size_t bytes, const Receipt& receipt);

  bool has_own_unheard() const { return !own_.empty(); }

  /// At the root: gives a broadcast its number, and sends it on its way.
  void number(Notice notice, int priority, OwnedBody arguments, const Reply& reply,
              const Route& route, const Ticket& ticket);
  std::uint64_t numbered() const { return numbered_; }

  /// `message` has the arguments, the priority and each member's ticket.
  void receive(const Notice& notice, Message message);
  /// Runs, on every resident, the logged broadcasts that follow on without a gap. If that takes
  /// long, it lets more urgent work in between members. So does `catch_up`, for one member.
  void serve();
  void catch_up(const Key& key);
  /// Frees the log before `floor`.
  void trim(std::uint64_t floor);

  /// Whether this PE has heard that the collection is being destroyed.
  bool being_destroyed() const { return being_destroyed_; }
  /// Whether that is so, and members below this PE have yet to go.
  bool awaits_destruction() const { return being_destroyed_ && !is_subtree_destroyed_; }
  /// At the root: whether every broadcast has been taken by all, and answered.
  bool all_done() const { return settled() == numbered_ && unanswered_ == 0; }

 private:
  struct Entry : Pooled {
    Payload payload;
    Ticket ticket;
    bool wants_values = false;
    bool own = false;
    Charge charge;
    Receipt receipt;
    std::function<void()> on_done;  ///< A MulticastWay's, at the root.
  };
  struct Own {
    Hold sender;
    Charge charge;
    Receipt receipt;
  };
  /// Tells the other PEs of a new floor, unless a broadcast has carried it by the time it runs.
  struct Trimming final : detail::Deferred {
    explicit Trimming(Broadcasts& owner) : owner(owner) {}
    void run() override;

    Broadcasts& owner;
  };

  struct Freeing final : detail::Deferred {
    explicit Freeing(Broadcasts& owner) : owner(owner) {}
    void run() override { owner.trim(floor); }

    Broadcasts& owner;
    std::uint64_t floor = 0;
  };

  void log(const Notice& notice, OwnedBody arguments, const Ticket& ticket);
  Entry& entry(std::uint64_t number) { return *log_[number - floor_]; }
  bool serve_round(std::uint64_t number);
  void continue_later(std::function<void(Broadcasts&)> rest) const;
  void run_on(Object& member, Round& round, Entry& entry);

  void on_values_closed(std::uint64_t round) override;
  void on_settled() override;
  bool wants_values(const Round& round) const override { return static_cast<bool>(round.reply); }
  void fire(Round& round) override;

  std::deque<std::unique_ptr<Entry>> log_;  ///< From `floor_`, with gaps for those still to come.
  std::uint64_t floor_ = 0;
  /// The residents have taken those before this, which is at most heard().
  std::uint64_t served_ = 0;
  std::size_t next_resident_ = 0;  ///< Where a pass over the residents goes on after a pause.
  std::deque<Own> own_;
  Freeing freeing_{*this};
  bool being_destroyed_ = false;
  bool is_subtree_destroyed_ = false;
  std::uint64_t last_round_ = 0;  ///< The one that destroys it.

  // At the root.
  std::uint64_t numbered_ = 0;
  std::uint64_t unanswered_ = 0;
  std::uint64_t floor_sent_ = 0;
  Trimming trimming_{*this};
};

template <>
inline constexpr bool is_flat<Broadcasts::Notice> = true;

}  // namespace amulet::detail
