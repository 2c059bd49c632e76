// One PE's part in the protocol that balances a running job.
//
// PE 0 gives callers their turns, one balancing at a time, and the caller's PE is its root:
//  1. A survey goes down the PE tree, and each PE sends its loads to the leader of its group. There
//     is one group, led by the root, unless the balancer is hierarchical.
//  2. If there are several, the root levels their totals, and leaders hand each other sites' loads.
//  3. Each leader plans, and orders the moves. A PE answers when those that it made have landed.
//  4. A last sweep down and up the tree adds up what really happened.
// These are all ordinary messages, so quiescence and checkpoints wait for a balancing to end.
// +balance-every sets no timer: it looks at the clock as methods end, so an idle job stays idle.
#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "amulet/runtime/balance/balance.hpp"
#include "amulet/runtime/balance/meter.hpp"
#include "amulet/runtime/balance/plan.hpp"
#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/messages/reply.hpp"

namespace amulet::detail {

struct NamedBalancer {
  std::string name;
  Balancer function;  ///< Empty for `hierarchical`.
  Measuring needs = Measuring::time;
};

NamedBalancer built_in_balancer(BalancerKind kind);

struct BalanceSettings {
  NamedBalancer balancer = built_in_balancer(BalancerKind::refine);
  std::optional<Duration> period;
  std::vector<double> speeds{1};  ///< Repeated along the PEs.
  Measuring measuring = Measuring::nothing;
};

/// What every PE must know of a balancing.
struct BalancingTerms {
  std::uint64_t serial = 0;
  int root = 0;
  int group_size = 0;
  bool periodic = false;
  bool with_talks = false;
  std::string balancer;
};

/// A subtree's sums.
struct BalancingTally {
  double load = 0;
  double speed = 0;
  double longest_before = 0;
  double longest_after = 0;
  std::uint64_t moved = 0;
  std::uint64_t pinned = 0;
};

/// The root's word to a leader.
struct GroupVerdict {
  double ideal = 0;
  std::vector<Transfer> gifts;
  std::uint64_t parcels_due = 0;
};

class Balancing final : public Service {
 public:
  explicit Balancing(Pe& pe, BalanceSettings chosen = {});

  Future<BalanceReport> request(NamedBalancer balancer, bool periodic = false);

  const BalanceSettings settings;
  Meter meter;

 private:
  struct Request {
    NamedBalancer balancer;
    bool periodic;
    Ref<FutureState<BalanceReport>> result;
    std::exception_ptr error{};
  };
  /// The state of the present balancing.
  struct Round {
    std::optional<BalancingTerms> terms;
    TreeLinks tree;
    BalancingTally tally;
    double load_after = 0;
    std::size_t tallies = 0;

    // On a leader.
    std::vector<PeLoad> loads;
    std::optional<GroupPlan> plan;
    std::vector<SiteLoad> guests;
    std::uint64_t parcels = 0;
    std::optional<std::uint64_t> parcels_due;

    // On the root.
    std::vector<GroupTotal> totals;
    int groups_heard = 0;
    int groups_done = 0;
  };

  template <auto Step, class... Fields>
  void tell(int pe, const Fields&... fields);
  const BalancingTerms& terms() const { return *round_.terms; }
  int num_groups() const;
  int leader_of(int group) const;
  void arm_timer();

  // The steps, in order. Each is run by a message.
  void nudge(std::uint64_t last_serial);
  void queue_turn(int caller);
  void begin(std::uint64_t serial);
  void survey(BalancingTerms given);
  void add_loads(PeLoad loads);
  void add_total(int group, GroupTotal total);
  void give(GroupVerdict verdict);
  void take(std::vector<SiteLoad> parcel);
  void carry_out(std::vector<Order> orders, Reply done);
  void credit(double load, Reply done);
  void group_done();
  void sum_up();
  void add_tally(BalancingTally tally);
  void end_turn();

  void plan_if_ready();
  void order_moves();
  void conclude(const BalancingTally& tally);

  Pe& pe_;
  std::deque<Request> requests_;
  Round round_;
  std::uint64_t last_serial_ = 0;  ///< Of the last balancing that ended here.
  std::optional<std::uint64_t> nudged_after_;

  // On PE 0.
  std::deque<int> turns_;
  std::uint64_t turns_given_ = 0;
};

}  // namespace amulet::detail
