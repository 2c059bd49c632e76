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

/// About as many groups as each has PEs, and two at least.
int hierarchical_group_size(int num_pes) { return static_cast<int>(std::sqrt(num_pes)); }

}  // namespace

void BalancingSummary::merge(const BalancingSummary& other) {
  longest_before = std::max(longest_before, other.longest_before);
  longest_after = std::max(longest_after, other.longest_after);
  moved += other.moved;
  pinned += other.pinned;
}

Balancing::Balancing(Pe& pe, BalanceSettings chosen)
    : settings(std::move(chosen)),
      meter(pe, settings.measuring, [this] { request_periodic(last_serial_); }),
      pe_(pe) {
  meter.set_speed(settings.speeds[pe.rank % settings.speeds.size()]);
  arm_timer();
}

/// Nobody has stopped work for a periodic balancing, so its messages pass the work that waits.
StepMode Balancing::mode() const {
  const bool periodic = state_.parameters ? parameters().periodic : settings.period.has_value();
  return periodic ? StepMode::urgent : StepMode::ordinary;
}

int Balancing::leader_of(int group) const {
  return parameters().group_size == pe_.num_pes ? parameters().root
                                                : group * parameters().group_size;
}

void Balancing::arm_timer() {
  if (settings.period && pe_.num_pes > 1) meter.due = pe_.transport.now() + *settings.period;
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

/// Climbs the PE tree once a period. PE 0 drops the request if a balancing has begun since
/// `last_serial`.
void Balancing::request_periodic(std::uint64_t last_serial) {
  if (periodic_requested_after_ >= last_serial) return;
  periodic_requested_after_ = last_serial;
  if (pe_.rank != 0) {
    tell<&Balancing::request_periodic>(tree_links(pe_.topology(), 0, pe_.rank).parent,
                                       {last_serial});
  } else if (turns_given_ == last_serial) {
    request(settings.balancer, true);
  }
}

void Balancing::queue_turn(int caller) {
  turns_.push_back(caller);
  if (turns_.size() == 1) tell<&Balancing::begin>(caller, {++turns_given_});
}

void Balancing::begin(std::uint64_t serial) {
  invariant(!requests_.empty(), "a PE gets a turn only for a request of its own");
  RuntimeTask::launch<Balancing>(pe_, coordinate(serial));
}

/// The root's part, from its turn to its caller's report.
Task<> Balancing::coordinate(std::uint64_t serial) {
  const Request& request = requests_.front();
  const NamedBalancer& balancer = request.balancer;
  const StepMode step_mode = request.periodic ? StepMode::urgent : StepMode::ordinary;
  const BalancingParameters chosen{
      .serial = serial,
      .root = pe_.rank,
      .group_size = balancer.function ? pe_.num_pes : hierarchical_group_size(pe_.num_pes),
      .periodic = request.periodic,
      .with_traffic = balancer.needs == Measuring::time_and_traffic,
      .balancer = balancer.name};
  const SurveyTotals found = co_await sweep<&Balancing::survey>("balance", {chosen}, step_mode);

  std::optional<QuietFloats> quiet(std::in_place);
  std::vector<GroupTotal> totals;
  for (const auto& [group, total] : found.by_group) totals.push_back(total);
  const double ideal = ideal_time(totals);
  const Expectation<void> groups = expect_many("balance", totals.size());
  std::vector<GroupQuota> quotas(totals.size(), {.ideal = ideal, .done = groups.reply});
  for (const Transfer& transfer : level_groups(totals)) {
    quotas[transfer.from].exports.push_back(transfer);
    ++quotas[transfer.to].batches_due;
  }
  for (int group = 0; group < std::ssize(quotas); ++group) {
    tell<&Balancing::set_quota>(leader_of(group), {quotas[group]});
  }
  quiet.reset();
  co_await groups.future;

  const BalancingSummary all = co_await sweep<&Balancing::sum_up>("balance", {}, step_mode);
  tell<&Balancing::end_turn>(0);

  quiet.emplace();
  const auto over_ideal = [&](double time) { return ideal > 0 ? std::max(time / ideal, 1.0) : 1; };
  if (request.error) {
    request.result->fail(request.error);
  } else {
    request.result->set(BalanceReport{over_ideal(all.longest_before), over_ideal(all.longest_after),
                                      all.moved, all.pinned});
  }
  requests_.pop_front();
}

SurveyTotals Balancing::survey(BalancingParameters given) {
  invariant(!state_.parameters && given.serial == last_serial_ + 1,
            "every PE takes part in every balancing, one at a time");
  const QuietFloats quiet;
  state_.parameters = std::move(given);
  meter.due = Duration::max();
  PeLoad loads = meter.survey(parameters().periodic, parameters().with_traffic);
  double load = loads.background;
  for (const SiteLoad& site : loads.sites) {
    load += site.load;
    state_.summary.pinned += site.state == SiteLoad::State::pinned ? 1 : 0;
  }
  state_.summary.longest_before = load / loads.speed;
  state_.speed = loads.speed;
  state_.load_after = load;
  const int group = pe_.rank / parameters().group_size;
  tell<&Balancing::add_loads>(leader_of(group), {std::move(loads)});
  return {{{group, {load, state_.speed}}}};
}

void Balancing::add_loads(PeLoad loads) {
  state_.loads.push_back(std::move(loads));
  plan_if_ready();
}

void Balancing::set_quota(GroupQuota quota) {
  invariant(state_.parameters && !state_.quota, "a leader gets one quota, after its survey");
  state_.quota = std::move(quota);
  plan_if_ready();
}

void Balancing::add_imports(const std::vector<SiteLoad>& batch) {
  state_.imports.insert(state_.imports.end(), batch.begin(), batch.end());
  ++state_.batches;
  plan_if_ready();
}

/// A leader's loads, quota and imports come in any order. It exports once it has the first two.
void Balancing::plan_if_ready() {
  if (!state_.quota) return;
  const QuietFloats quiet;
  const GroupQuota& quota = *state_.quota;
  if (!state_.plan) {
    const int size = parameters().group_size;
    const int members = std::min(size, pe_.num_pes - pe_.rank / size * size);
    if (std::cmp_less(state_.loads.size(), members)) return;
    state_.plan.emplace(std::move(state_.loads), parameters().serial);
    auto batches = state_.plan->export_sites(quota.exports, quota.ideal);
    for (std::size_t i = 0; i < batches.size(); ++i) {
      tell<&Balancing::add_imports>(leader_of(quota.exports[i].to), {std::move(batches[i])});
    }
  }
  invariant(state_.batches <= quota.batches_due, "a leader gets only the batches of its quota");
  if (state_.batches < quota.batches_due) return;
  if (!state_.imports.empty()) state_.plan->import_sites(std::move(state_.imports));
  order_moves();
}

void Balancing::order_moves() {
  std::map<int, std::vector<MoveOrder>> orders;
  if (parameters().group_size < pe_.num_pes || !requests_.front().balancer.function) {
    state_.plan->improve(balancer::refine);
    orders = state_.plan->orders();
  } else {
    try {
      state_.plan->improve(requests_.front().balancer.function);
      orders = state_.plan->orders();
    } catch (...) {
      requests_.front().error = std::current_exception();
    }
  }
  state_.plan.reset();
  const Reply receipt = answer_after(orders.size(), state_.quota->done);
  for (auto& [pe, some] : orders) tell<&Balancing::carry_out>(pe, {std::move(some), receipt});
}

/// Answers `done` when each order has been skipped or has landed, and each destination knows its
/// new load. A periodic balancing only advises its moves, and so does not wait for them.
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
  const bool moves = mobility == Mobility::free || (mobility == Mobility::busy && periodic);
  if (object != nullptr) ++(moves ? state_.summary.moved : state_.summary.pinned);
  if (moves && !periodic) {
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
  invariant(!state_.plan, "every leader has ordered its moves before the sum-up");
  const QuietFloats quiet;
  BalancingSummary own = state_.summary;
  own.longest_after = std::max(state_.load_after, 0.0) / state_.speed;
  if (auto& figures = pe_.service<Figures>(); figures.wanted) {
    figures.balancings.push_back({.serial = parameters().serial,
                                  .balancer = parameters().balancer,
                                  .nanoseconds = pe_.transport.now().count(),
                                  .load_before = own.longest_before,
                                  .load_after = own.longest_after,
                                  .moved = own.moved,
                                  .pinned = own.pinned});
  }
  last_serial_ = parameters().serial;
  state_ = {};
  arm_timer();
  return own;
}

void Balancing::end_turn() {
  turns_.pop_front();
  if (!turns_.empty()) tell<&Balancing::begin>(turns_.front(), {++turns_given_});
}

}  // namespace amulet::detail
