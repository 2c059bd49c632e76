// One PE's part in the protocol that balances a running job.
//
// PE 0 gives callers their turns, one balancing at a time, and the caller's PE is its root:
//  1. A sweep surveys the loads. Each PE sends its own to the leader of its group, and only the
//     groups' totals go up the tree. The root leads the one group, unless it is `hierarchical`.
//  2. The root levels the totals, and leaders trade sites' loads as it tells them.
//  3. Each leader plans, and orders the moves. A PE answers when the moves it made have landed.
//  4. A sweep adds up what really happened.
// These are all ordinary messages, so quiescence and checkpoints wait for a balancing to end.
// +balance-every sets no timer: PEs read the clock as methods end, so an idle job stays idle.
#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "amulet/runtime/balance/balance.hpp"
#include "amulet/runtime/balance/meter.hpp"
#include "amulet/runtime/balance/plan.hpp"
#include "amulet/runtime/control/sweep.hpp"
#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/tasks/task.hpp"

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
struct BalancingParameters {
  std::uint64_t serial = 0;
  int root = 0;
  int group_size = 0;
  bool periodic = false;
  bool with_traffic = false;
  std::string balancer;
};

/// What the survey finds on some PEs.
struct SurveyTotals {
  std::map<int, GroupTotal> by_group;

  void merge(const SurveyTotals& other) {
    for (const auto& [group, total] : other.by_group) by_group[group].add(total);
  }
};

/// What a balancing did on some PEs.
struct BalancingSummary {
  double longest_before = 0;  ///< The time of the slowest PE.
  double longest_after = 0;
  std::uint64_t moved = 0;
  std::uint64_t pinned = 0;

  void merge(const BalancingSummary& other);
};

/// The load that a group must trade with other groups, as the root tells the group's leader.
struct GroupQuota {
  double ideal = 0;
  std::vector<Transfer> exports;
  std::uint64_t batches_due = 0;  ///< One from each group that exports to this one.
  Reply done;                     ///< For the leader to answer, once its group's moves have landed.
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
  /// This PE's state in the present balancing.
  struct State {
    std::optional<BalancingParameters> parameters;
    BalancingSummary summary;
    double speed = 1;  ///< As surveyed.
    double load_after = 0;

    // On a leader.
    std::vector<PeLoad> loads;
    std::optional<GroupQuota> quota;
    std::optional<GroupPlan> plan;
    std::vector<SiteLoad> imports;
    std::uint64_t batches = 0;
  };

  StepMode mode() const;
  template <auto Step>
  void tell(int pe, const StepArguments<Step>& arguments = {}) {
    post_step<Step>(pe_, pe, mode(), arguments);
  }
  const BalancingParameters& parameters() const { return *state_.parameters; }
  int leader_of(int group) const;
  void arm_timer();
  Reply answer_after(std::uint64_t count, const Reply& done);

  // The steps, in order. Each is run by a message.
  void request_periodic(std::uint64_t last_serial);
  void queue_turn(int caller);
  void begin(std::uint64_t serial);
  SurveyTotals survey(BalancingParameters given);
  void add_loads(PeLoad loads);
  void set_quota(GroupQuota quota);
  void add_imports(const std::vector<SiteLoad>& batch);
  void carry_out(const std::vector<MoveOrder>& orders, const Reply& done);
  void credit(double load, const Reply& done);
  BalancingSummary sum_up();
  void end_turn();

  Task<> coordinate(std::uint64_t serial);
  void plan_if_ready();
  void order_moves();
  bool start_move(const MoveOrder& order, const Reply& receipt);

  Pe& pe_;
  std::deque<Request> requests_;  ///< This PE's own. The first has the turn, or gets the next.
  State state_;
  std::uint64_t last_serial_ = 0;  ///< Of the last balancing that ended here.
  std::optional<std::uint64_t> periodic_requested_after_;

  // On PE 0.
  std::deque<int> turns_;  ///< The callers' PEs. The first is balancing now.
  std::uint64_t turns_given_ = 0;
};

}  // namespace amulet::detail
