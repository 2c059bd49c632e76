// One PE's part in the protocol that balances a running job.
//
// PE 0 gives callers their turns, one balancing at a time, and the caller's PE is its root:
//  1. Each PE surveys its loads, and sends them to the leader of its group. The default balancer
//     has groups of a few PEs. For any other, the root leads one group of all.
//  2. The leaders add up their totals, and those with too much trade sites with those with room.
//  3. Each leader plans, and orders the moves. A PE answers when the moves it made have landed.
//  4. A sweep adds up what really happened.
// These are all ordinary messages, so quiescence and checkpoints wait for a balancing to end.
// +balance-every sets no timer: PEs read the clock as methods end, so an idle job stays idle.
#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "amulet/runtime/balance/balance.hpp"
#include "amulet/runtime/balance/forecast.hpp"
#include "amulet/runtime/balance/leaders.hpp"
#include "amulet/runtime/messages/reply.hpp"

namespace amulet::detail {

struct NamedBalancer {
  std::string name;
  PlacingBalancer function;  ///< Empty for the one that works in groups.
  Measuring needs = Measuring::time;
  bool is_built_in = false;
};

NamedBalancer built_in_balancer(BalancerKind kind);

struct BalanceSettings {
  NamedBalancer balancer = built_in_balancer(BalancerKind::refine);
  std::optional<Duration> period;
  bool is_automatic = false;      ///< Each period ends in a forecast, which sets the next.
  std::vector<double> speeds{1};  ///< Repeated along the PEs.
  Measuring measuring = Measuring::nothing;
};

/// What every PE must know of a balancing.
struct BalancingParameters {
  std::uint64_t turn = 0;
  Groups groups;
  bool periodic = false;
  bool with_traffic = false;
  bool in_groups = false;
  std::string balancer;
  Reply done;  ///< For the first group's leader to answer, once all moves have landed.
};

/// What a balancing did on some PEs.
struct BalancingSummary {
  double load = 0;
  double speed = 0;
  double longest_before = 0;  ///< The time of the slowest PE.
  double longest_after = 0;
  std::uint64_t moved = 0;
  std::uint64_t pinned = 0;

  void merge(const BalancingSummary& other);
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
    double load_after = 0;
  };

  StepMode mode() const;
  template <auto Step>
  void tell(int pe, const StepArguments<Step>& arguments = {}) {
    post_step<Step>(pe_, pe, mode(), arguments);
  }
  const BalancingParameters& parameters() const { return *state_.parameters; }
  void arm_timer();
  Reply answer_after(std::uint64_t count, const Reply& done);

  // The steps, in order. Each is run by a message.
  void request_periodic(std::uint64_t last_turn);
  void queue_turn(int caller);
  void begin(std::uint64_t turn);
  LoadSample sample(std::uint64_t turn, Duration interval, double kept);
  void survey(BalancingParameters given);
  void carry_out(const std::vector<MoveOrder>& orders, const Reply& done);
  void credit(double load, const Reply& done);
  BalancingSummary sum_up();
  void end_turn();

  Task<> coordinate(std::uint64_t turn);
  Task<BalanceReport> balance_all(std::uint64_t turn, const Request& request);
  Task<> lead();
  Task<bool> level_groups(GroupPlan& plan);
  bool start_move(const MoveOrder& order, const Reply& receipt);

  Pe& pe_;
  std::deque<Request> requests_;  ///< This PE's own. The first has the turn, or gets the next.
  State state_;
  std::uint64_t balancings_ = 0;  ///< That have begun here.
  std::uint64_t last_turn_ = 0;   ///< That has ended here. A forecast may take one too.
  std::optional<std::uint64_t> periodic_requested_after_;
  std::optional<Duration> period_ = settings.period;

  // On PE 0.
  std::deque<int> turns_;  ///< The callers' PEs. The first is balancing now.
  std::uint64_t turns_given_ = 0;
  Forecast forecast_;
};

}  // namespace amulet::detail
