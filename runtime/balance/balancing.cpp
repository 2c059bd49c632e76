// The steps of a balancing.
#include "amulet/runtime/balance/balancing.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/control/runtime_task.hpp"
#include "amulet/runtime/machine/quiet_floats.hpp"
#include "amulet/runtime/objects/migration.hpp"
#include "amulet/runtime/scheduler/figures.hpp"

namespace amulet::detail {
namespace {

Task<> answer_when_ready(Future<void> future, Reply done) {
  co_await future;
  done.deliver({});
}

/// A leader hears from this many PEs, and a site too heavy for its share upsets them by little.
constexpr int kPesInGroup = 32;

GroupSums sums_of(const GroupPlan& plan) {
  const QuietFloats quiet;
  const Layout layout = plan.layout();
  GroupSums sums;
  for (int pe = 0; pe < layout.num_pes(); ++pe) {
    sums.add({layout.time_of(pe) * layout.speed_of(pe), layout.speed_of(pe), layout.time_of(pe)});
  }
  return sums;
}

}  // namespace

void BalancingSummary::merge(const BalancingSummary& other) {
  load += other.load;
  speed += other.speed;
  longest_before = std::max(longest_before, other.longest_before);
  longest_after = std::max(longest_after, other.longest_after);
  moved += other.moved;
  pinned += other.pinned;
}

Balancing::Balancing(Pe& pe, BalanceSettings chosen)
    : settings(std::move(chosen)),
      meter(pe, settings.measuring, [this] { request_periodic(last_turn_); }),
      pe_(pe) {
  meter.set_speed(settings.speeds[pe.rank % settings.speeds.size()]);
  arm_timer();
}

/// Nobody has stopped work for a periodic balancing, so its messages pass the work that waits.
StepMode Balancing::mode() const {
  const bool periodic = state_.parameters ? parameters().periodic : settings.period.has_value();
  return periodic ? StepMode::urgent : StepMode::ordinary;
}

void Balancing::arm_timer() {
  if (period_ && pe_.num_pes > 1) meter.due = pe_.transport.now() + *period_;
}

/// Returns an address that takes `count` replies, after which `done` gets one.
Reply Balancing::answer_after(std::uint64_t count, const Reply& done) {
  auto [all_replied, address] = expect_many("balance", count);
  RuntimeTask::launch<Balancing>(pe_, answer_when_ready(std::move(all_replied), done));
  return address;
}

Future<BalanceReport> Balancing::request(NamedBalancer balancer, bool periodic) {
  if (settings.balancer.needs == Measuring::nothing) balancer = settings.balancer;
  auto* result = new FutureState<BalanceReport>(periodic ? "+balance-every" : "balance");
  requests_.push_back({std::move(balancer), periodic, Ref(result)});
  tell<&Balancing::queue_turn>(0, {pe_.rank});
  return Future<BalanceReport>(result);
}

/// Climbs the PE tree once a period. PE 0 drops the request if a turn has begun since
/// `last_turn`.
void Balancing::request_periodic(std::uint64_t last_turn) {
  if (periodic_requested_after_ >= last_turn) return;
  periodic_requested_after_ = last_turn;
  if (pe_.rank != 0) {
    tell<&Balancing::request_periodic>(tree_links(pe_.topology(), 0, pe_.rank).parent, {last_turn});
  } else if (turns_given_ == last_turn) {
    request(settings.balancer, true);
  }
}

void Balancing::queue_turn(int caller) {
  turns_.push_back(caller);
  if (turns_.size() == 1) tell<&Balancing::begin>(caller, {++turns_given_});
}

void Balancing::begin(std::uint64_t turn) {
  invariant(!requests_.empty(), "a PE gets a turn only for a request of its own");
  RuntimeTask::launch<Balancing>(pe_, coordinate(turn));
}

/// The root's part, from its turn to its caller's report.
Task<> Balancing::coordinate(std::uint64_t turn) {
  const Request& request = requests_.front();
  const bool forecasts = request.periodic && settings.is_automatic;
  Duration start = pe_.transport.now();
  bool pays = true;
  if (forecasts) {
    const LoadSample all = co_await sweep<&Balancing::sample>(
        "balance", {turn, forecast_.interval(), forecast_.kept()}, StepMode::urgent);
    const QuietFloats quiet;
    const Duration now = pe_.transport.now();
    pays = forecast_.favours_balancing(all, now, now - start);
    start = now;
  }
  BalanceReport report;
  if (pays) report = co_await balance_all(turn, request);
  if (pays && forecasts) {
    const QuietFloats quiet;
    forecast_.note_balancing(pe_.transport.now(), pe_.transport.now() - start, report.after);
  }
  tell<&Balancing::end_turn>(0);
  request.error ? request.result->fail(request.error) : request.result->set(report);
  requests_.pop_front();
}

LoadSample Balancing::sample(std::uint64_t turn, Duration interval, double kept) {
  const QuietFloats quiet;
  last_turn_ = turn;
  period_ = interval;
  arm_timer();
  return meter.sample(kept);
}

Task<BalanceReport> Balancing::balance_all(std::uint64_t turn, const Request& request) {
  const NamedBalancer& balancer = request.balancer;
  const StepMode step_mode = request.periodic ? StepMode::urgent : StepMode::ordinary;
  const Expectation<void> landed = expect<void>("balance");
  const BalancingParameters chosen{
      .turn = turn,
      .groups = {pe_.num_pes, balancer.function ? pe_.num_pes : kPesInGroup, pe_.rank},
      .periodic = request.periodic,
      .with_traffic = balancer.needs == Measuring::time_and_traffic,
      .in_groups = !balancer.function,
      .balancer = balancer.name,
      .done = landed.reply};
  post_broadcast_step<&Balancing::survey>(pe_, step_mode, {chosen});
  co_await landed.future;
  const BalancingSummary all = co_await sweep<&Balancing::sum_up>("balance", {}, step_mode);
  const QuietFloats quiet;
  const double ideal = all.load / all.speed;
  const auto over_ideal = [&](double time) { return ideal > 0 ? std::max(time / ideal, 1.0) : 1; };
  co_return BalanceReport{over_ideal(all.longest_before), over_ideal(all.longest_after), all.moved,
                          all.pinned};
}

void Balancing::survey(BalancingParameters given) {
  invariant(!state_.parameters, "every PE takes part in every balancing, one at a time");
  const QuietFloats quiet;
  state_.parameters = std::move(given);
  ++balancings_;
  meter.due = Duration::max();
  const PeLoad loads = meter.survey(parameters().periodic, parameters().with_traffic);
  BalancingSummary& own = state_.summary;
  own = {.load = loads.background, .speed = loads.speed};
  for (const SiteLoad& site : loads.sites) {
    own.load += site.load;
    own.pinned += site.state == SiteLoad::State::pinned ? 1 : 0;
  }
  own.longest_before = own.load / own.speed;
  state_.load_after = own.load;
  const Groups& groups = parameters().groups;
  Leader::send_loads(pe_, groups, mode(), loads);
  if (groups.leader_of(pe_.rank / groups.size) == pe_.rank)
    RuntimeTask::launch<Balancing>(pe_, lead());
}

/// A leader's part.
Task<> Balancing::lead() {
  auto& leader = pe_.service<Leader>();
  leader.begin(parameters().groups, mode());
  GroupPlan plan(co_await leader.collect_loads(), balancings_);
  std::map<int, std::vector<MoveOrder>> orders;
  if (parameters().in_groups) {
    if (co_await level_groups(plan)) orders = plan.orders();
  } else {
    try {
      const QuietFloats quiet;
      plan.improve(requests_.front().balancer.function);
      orders = plan.orders();
    } catch (...) {
      requests_.front().error = std::current_exception();
    }
  }
  const Expectation<void> landed = expect_many("balance", orders.size());
  for (auto& [pe, some] : orders) tell<&Balancing::carry_out>(pe, {std::move(some), landed.reply});
  co_await landed.future;
  co_await leader.end(parameters().done);
}

/// Returns whether the plans of all groups together are worth carrying out. No PE can know of a
/// move before every PE has been surveyed, as the scans wait for that.
Task<bool> Balancing::level_groups(GroupPlan& plan) {
  constexpr double kCloseEnough = 0.005;
  auto& leader = pe_.service<Leader>();
  const GroupSums own = sums_of(plan);
  const GroupSums before = (co_await leader.scan(own)).all;
  if (before.load == 0) co_return false;

  std::optional<QuietFloats> quiet(std::in_place);
  const double ideal = before.load / before.speed;
  const double surplus = plan.surplus(ideal);
  const bool is_even = std::abs(surplus) <= kCloseEnough * ideal * own.speed;
  std::vector<SiteLoad> exports;
  if (!is_even && surplus > 0) exports = plan.export_sites(surplus, ideal);
  quiet.reset();
  std::vector<SiteLoad> imports =
      co_await leader.trade(std::move(exports), is_even ? 0 : -surplus, ideal);

  quiet.emplace();
  if (!imports.empty()) plan.import_sites(std::move(imports));
  plan.level(ideal);
  quiet.reset();
  const GroupSums after = (co_await leader.scan(sums_of(plan))).all;
  co_return parameters().groups.count() == 1 || after.longest < before.longest / kLeastSpeedup;
}

/// Answers `done` when each order has been skipped or has landed, and each destination knows its
/// new load. It does not wait for a move that is only advised: a periodic balancing's, or one that
/// waits for a move point.
void Balancing::carry_out(const std::vector<MoveOrder>& orders, const Reply& done) {
  invariant(state_.parameters.has_value(), "orders reach a PE between its survey and the sum-up");
  std::map<int, double> load_sent;
  for (const MoveOrder& order : orders) load_sent[order.to] = 0;
  const Reply receipt = answer_after(orders.size() + load_sent.size(), done);
  for (const MoveOrder& order : orders) {
    if (start_move(order, receipt)) load_sent[order.to] += meter.surveyed_load(order.slot);
  }
  for (const auto& [to, load] : load_sent) {
    state_.load_after -= load;
    tell<&Balancing::credit>(to, {load, receipt});
  }
}

/// Returns whether the site is to move. `receipt` gets one reply in either case.
bool Balancing::start_move(const MoveOrder& order, const Reply& receipt) {
  Object* object = meter.surveyed(order.slot);
  const Mobility mobility = object != nullptr ? mobility_of(*object) : Mobility::fixed;
  const bool periodic = parameters().periodic;
  const bool moves = mobility != Mobility::fixed && (mobility != Mobility::busy || periodic);
  if (object != nullptr) ++(moves ? state_.summary.moved : state_.summary.pinned);
  if (mobility == Mobility::free && !periodic) {
    move_now(*object, order.to, receipt);
  } else {
    if (moves) advise_move(*object, order.to);
    receipt.deliver({});
  }
  return moves;
}

void Balancing::credit(double load, const Reply& done) {
  invariant(state_.parameters.has_value(), "load moves only to a PE that has been surveyed");
  state_.load_after += load;
  done.send({});
}

BalancingSummary Balancing::sum_up() {
  const QuietFloats quiet;
  BalancingSummary own = state_.summary;
  own.longest_after = std::max(state_.load_after, 0.0) / own.speed;
  if (auto& figures = pe_.service<Figures>(); figures.wanted) {
    figures.balancings.push_back({.serial = balancings_,
                                  .balancer = parameters().balancer,
                                  .nanoseconds = pe_.transport.now().count(),
                                  .load_before = own.longest_before,
                                  .load_after = own.longest_after,
                                  .moved = own.moved,
                                  .pinned = own.pinned});
  }
  last_turn_ = parameters().turn;
  state_ = {};
  arm_timer();
  return own;
}

void Balancing::end_turn() {
  turns_.pop_front();
  if (!turns_.empty()) tell<&Balancing::begin>(turns_.front(), {++turns_given_});
}

}  // namespace amulet::detail
