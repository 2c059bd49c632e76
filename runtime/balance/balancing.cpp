// The steps of a balancing.
#include "amulet/runtime/balance/balancing.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/migration.hpp"
#include "amulet/runtime/scheduler/figures.hpp"

namespace amulet::detail {
namespace {

/// Nobody has stopped work for a periodic balancing, so its messages pass the work that waits.
constexpr int kAheadOfWork = std::numeric_limits<int>::min();

/// A message's handler that runs a step of the receiving PE's Balancing.
template <auto Step, class Signature = decltype(Step)>
struct BalancingStep;

template <auto Step, class... Fields>
struct BalancingStep<Step, void (Balancing::*)(Fields...)> {
  static void run(Pe& pe, const Message& /*message*/, Fields... fields) {
    (pe.service<Balancing>().*Step)(std::move(fields)...);
  }
};

/// Calls a function once it has had as many replies as it has given out addresses, and `seal`.
class Receipts final : public FutureState<void> {
 public:
  explicit Receipts(std::function<void()> then)
      : FutureState("balance"), then_(std::move(then)), address_(expect_reply(*this)) {}

  const Reply& one_more() {
    ++missing_;
    return address_;
  }
  void seal() {
    if (--missing_ != 0) return;
    then_();
    forget_reply(Reply(address_));
  }

 private:
  void accept(const Body& /*body*/, bool /*last_use*/) override {
    if (--missing_ != 0) return;
    set();
    then_();
  }

  std::function<void()> then_;
  Reply address_;
  std::uint64_t missing_ = 1;
};

/// About as many groups as each has PEs, and two at least.
int hierarchical_group_size(int num_pes) { return static_cast<int>(std::sqrt(num_pes)); }

}  // namespace

Balancing::Balancing(Pe& pe, BalanceSettings chosen)
    : settings(std::move(chosen)),
      meter(pe, settings.measuring, [this] { nudge(last_serial_); }),
      pe_(pe) {
  meter.speed = settings.speeds[pe.rank % settings.speeds.size()];
  arm_timer();
}

template <auto Step, class... Fields>
void Balancing::tell(int pe, const Fields&... fields) {
  const bool periodic = round_.terms ? round_.terms->periodic : settings.period.has_value();
  post<&BalancingStep<Step>::run>(pe_, pe, {.priority = periodic ? kAheadOfWork : 0}, fields...);
}

int Balancing::num_groups() const { return (pe_.num_pes - 1) / terms().group_size + 1; }

int Balancing::leader_of(int group) const {
  return num_groups() == 1 ? terms().root : group * terms().group_size;
}

void Balancing::arm_timer() {
  if (settings.period && pe_.num_pes > 1) meter.due = pe_.transport.now() + *settings.period;
}

Future<BalanceReport> Balancing::request(NamedBalancer balancer, bool periodic) {
  if (settings.balancer.needs == Measuring::nothing) balancer = settings.balancer;
  auto* result = new FutureState<BalanceReport>(periodic ? "+balance-every" : "balance");
  requests_.push_back({std::move(balancer), periodic, Ref(result)});
  tell<&Balancing::queue_turn>(0, pe_.rank);
  return Future<BalanceReport>(result);
}

/// Climbs the tree once a period. PE 0 drops it if a balancing has begun since `last_serial`.
void Balancing::nudge(std::uint64_t last_serial) {
  if (nudged_after_ >= last_serial) return;
  nudged_after_ = last_serial;
  if (pe_.rank != 0) {
    tell<&Balancing::nudge>(tree_links(pe_.topology(), 0, pe_.rank).parent, last_serial);
  } else if (turns_given_ == last_serial) {
    request(settings.balancer, true);
  }
}

void Balancing::queue_turn(int caller) {
  turns_.push_back(caller);
  if (turns_.size() == 1) tell<&Balancing::begin>(caller, ++turns_given_);
}

void Balancing::begin(std::uint64_t serial) {
  const Request& request = requests_.front();
  const NamedBalancer& balancer = request.balancer;
  survey({.serial = serial,
          .root = pe_.rank,
          .group_size = balancer.function ? pe_.num_pes : hierarchical_group_size(pe_.num_pes),
          .periodic = request.periodic,
          .with_talks = balancer.needs == Measuring::time_and_traffic,
          .balancer = balancer.name});
}

void Balancing::survey(BalancingTerms given) {
  round_.terms = std::move(given);
  round_.tree = tree_links(pe_.topology(), terms().root, pe_.rank);
  for (const int child : round_.tree.children) tell<&Balancing::survey>(child, terms());
  meter.due = Duration::max();
  const PeLoad loads = meter.survey(terms().periodic, terms().with_talks);
  BalancingTally& own = round_.tally;
  own = {.load = loads.background, .speed = loads.speed};
  for (const SiteLoad& site : loads.sites) {
    own.load += site.load;
    own.pinned += site.state == SiteLoad::State::pinned ? 1 : 0;
  }
  round_.load_after = own.load;
  tell<&Balancing::add_loads>(leader_of(pe_.rank / terms().group_size), loads);
}

void Balancing::add_loads(PeLoad loads) {
  round_.loads.push_back(std::move(loads));
  if (!round_.terms) return;  // Its own are still to come.
  const int group = pe_.rank / terms().group_size;
  const int members = std::min(terms().group_size, pe_.num_pes - group * terms().group_size);
  if (std::cmp_less(round_.loads.size(), members)) return;
  const GroupPlan& plan = round_.plan.emplace(std::move(round_.loads), terms().serial);
  if (num_groups() == 1) return order_moves();
  tell<&Balancing::add_total>(terms().root, group, plan.total());
}

void Balancing::add_total(int group, GroupTotal total) {
  round_.totals.resize(num_groups());
  round_.totals[group] = total;
  if (++round_.groups_heard < num_groups()) return;
  std::vector<GroupVerdict> verdicts(num_groups(), {.ideal = ideal_time(round_.totals)});
  for (const Transfer& transfer : level_groups(round_.totals)) {
    verdicts[transfer.from].gifts.push_back(transfer);
    ++verdicts[transfer.to].parcels_due;
  }
  for (int each = 0; each < num_groups(); ++each) {
    tell<&Balancing::give>(leader_of(each), verdicts[each]);
  }
}

void Balancing::give(GroupVerdict verdict) {
  const auto parcels = round_.plan->give(verdict.gifts, verdict.ideal);
  for (std::size_t i = 0; i < parcels.size(); ++i) {
    tell<&Balancing::take>(leader_of(verdict.gifts[i].to), parcels[i]);
  }
  round_.parcels_due = verdict.parcels_due;
  plan_if_ready();
}

void Balancing::take(std::vector<SiteLoad> parcel) {
  round_.guests.insert(round_.guests.end(), parcel.begin(), parcel.end());
  ++round_.parcels;
  plan_if_ready();
}

void Balancing::plan_if_ready() {
  if (round_.parcels_due != round_.parcels) return;
  round_.plan->take(std::move(round_.guests));
  order_moves();
}

void Balancing::order_moves() {
  std::map<int, std::vector<Order>> orders;
  if (num_groups() > 1 || !requests_.front().balancer.function) {
    round_.plan->improve(balancer::refine);
    orders = round_.plan->orders();
  } else {
    try {
      round_.plan->improve(requests_.front().balancer.function);
      orders = round_.plan->orders();
    } catch (...) {
      requests_.front().error = std::current_exception();
    }
  }
  round_.plan.reset();
  const Ref receipts(new Receipts([this] { tell<&Balancing::group_done>(terms().root); }));
  for (const auto& [pe, some] : orders) tell<&Balancing::carry_out>(pe, some, receipts->one_more());
  receipts->seal();
}

void Balancing::carry_out(std::vector<Order> orders, Reply done) {
  const Ref receipts(new Receipts([done] { done.send({}); }));
  std::map<int, double> sent;
  for (const auto& [slot, to] : orders) {
    Object* object = meter.surveyed(slot);
    if (object == nullptr) continue;
    const Mobility mobility = mobility_of(*object);
    if (mobility == Mobility::fixed || (mobility == Mobility::busy && !terms().periodic)) {
      ++round_.tally.pinned;
      continue;
    }
    if (terms().periodic) {
      advise_move(*object, to);
    } else {
      move_now(*object, to, receipts->one_more());
    }
    ++round_.tally.moved;
    round_.load_after -= meter.surveyed_load(slot);
    sent[to] += meter.surveyed_load(slot);
  }
  for (const auto& [to, load] : sent) tell<&Balancing::credit>(to, load, receipts->one_more());
  receipts->seal();
}

void Balancing::credit(double load, Reply done) {
  round_.load_after += load;
  done.send({});
}

void Balancing::group_done() {
  if (++round_.groups_done == num_groups()) sum_up();
}

void Balancing::sum_up() {
  for (const int child : round_.tree.children) tell<&Balancing::sum_up>(child);
  BalancingTally& own = round_.tally;
  own.longest_before = own.load / own.speed;
  own.longest_after = std::max(round_.load_after, 0.0) / own.speed;
  if (auto& figures = pe_.service<Figures>(); figures.wanted) {
    figures.balancings.push_back({.serial = terms().serial,
                                  .balancer = terms().balancer,
                                  .nanoseconds = pe_.transport.now().count(),
                                  .load_before = own.longest_before,
                                  .load_after = own.longest_after,
                                  .moved = own.moved,
                                  .pinned = own.pinned});
  }
  add_tally({});
}

void Balancing::add_tally(BalancingTally tally) {
  BalancingTally& all = round_.tally;
  all = {.load = all.load + tally.load,
         .speed = all.speed + tally.speed,
         .longest_before = std::max(all.longest_before, tally.longest_before),
         .longest_after = std::max(all.longest_after, tally.longest_after),
         .moved = all.moved + tally.moved,
         .pinned = all.pinned + tally.pinned};
  if (++round_.tallies <= round_.tree.children.size()) return;
  if (pe_.rank == terms().root) {
    conclude(all);
  } else {
    tell<&Balancing::add_tally>(round_.tree.parent, all);
  }
  last_serial_ = terms().serial;
  round_ = {};
  arm_timer();
}

void Balancing::conclude(const BalancingTally& tally) {
  const Request request = std::move(requests_.front());
  requests_.pop_front();
  tell<&Balancing::end_turn>(0);
  if (request.error) return request.result->fail(request.error);
  const auto over_ideal = [&](double time) {
    return tally.load > 0 ? std::max(time * tally.speed / tally.load, 1.0) : 1.0;
  };
  request.result->set(BalanceReport{over_ideal(tally.longest_before),
                                    over_ideal(tally.longest_after), tally.moved, tally.pinned});
}

void Balancing::end_turn() {
  turns_.pop_front();
  if (!turns_.empty()) tell<&Balancing::begin>(turns_.front(), ++turns_given_);
}

}  // namespace amulet::detail
