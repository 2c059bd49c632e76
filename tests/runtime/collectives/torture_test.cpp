// Does everything at once to two bound arrays, at random and from every PE, for the oracle to
// judge.
//
// A run ends in one of two ways. Either the arrays are filled and left to fall calm, so that all
// that was sent must have happened; or they are destroyed in mid-storm, and every future must still
// be answered.
#include <array>
#include <chrono>
#include <deque>
#include <numeric>
#include <set>

#include "amulet/runtime/machine/random.hpp"
#include "tests/runtime/collectives/history.hpp"
#include "tests/support/jobs.hpp"

namespace torture {
namespace {

using amulet::Future;
using amulet::Task;

class Cell;
class Driver;
using Cells = amulet::Array<Cell>;
using Drivers = amulet::Group<Driver>;

enum class Act : std::uint8_t {
  send,
  mail,
  multicast,
  broadcast,
  nested_reduces,
  insert,
  destroy,
  contribute,
  migrate,
  count,
};

struct Plan {
  std::uint64_t seed = 0;
  int indices = 0;
  int budget = 0;  ///< Acts a PE.
  bool dense = false;
  bool bound = false;
  bool ends_calm = false;
  std::array<bool, 2> allreduces{};
  int collector = 0;      ///< The PE that callbacks go to.
  std::vector<Act> deck;  ///< An act is as likely as it is frequent here.
};

Plan plan_for(std::uint64_t seed, int pes) {
  amulet::detail::Random random(seed, pes);
  const auto one_of = [&](std::initializer_list<int> all) {
    return all.begin()[random.below(all.size())];
  };
  Plan plan{.seed = seed,
            .indices = one_of({1, 2, 3, 6, 9}),
            .budget = 2 + (one_of({30, 80, 160}) / pes),
            .dense = !random.one_in(3),
            .bound = random.one_in(3),
            .ends_calm = !random.one_in(4),
            .allreduces = {random.one_in(3), random.one_in(3)},
            .collector = static_cast<int>(random.below(pes)),
            .deck = {Act::send}};
  for (int act = 0; act < static_cast<int>(Act::count); ++act) {
    plan.deck.insert(plan.deck.end(), one_of({0, 1, 1, 4}), static_cast<Act>(act));
  }
  return plan;
}

Time tick() {
  const auto read = [] { return std::chrono::steady_clock::now().time_since_epoch().count(); };
  const Time time = read();
  while (read() == time) {
  }
  return time;
}

/// A PE's dice and diary. It acts from outside the arrays, and awaits what their members do not.
class Driver : public amulet::Branch<Driver> {
 public:
  explicit Driver(Plan given) : plan(std::move(given)), random_(plan.seed, amulet::my_pe()) {}

  Cells create(int side, Cells partner);
  Task<> drive(std::array<Cells, 2> both);
  Task<> demolish(int side, Cells cells);
  Task<> fill(int side);
  void ping() const {}
  void stop() { plan.budget = 0; }
  History hand_in() { return std::move(history); }
  template <int Side>
  void collect(Ids values) {
    history.outcomes.push_back({.side = Side, .values = std::move(values), .time = tick()});
  }
  Task<> await_oldest() {
    Task<> oldest = std::move(pending_.front());
    pending_.pop_front();
    co_await std::move(oldest);
  }

  int roll(int sides) { return static_cast<int>(random_.below(sides)); }
  Id new_id() { return (++serial_ * 100) + amulet::my_pe(); }
  void expect(bool holds, const char* fault) {
    if (!holds) history.faults.emplace_back(fault);
  }
  /// Lets anything from nothing to a round trip go by.
  Task<> dawdle() {
    if (roll(2) == 0) co_await amulet::yield();
    if (roll(2) == 0) co_await my_array()[roll(amulet::num_pes())].call<&Driver::ping>();
  }

  /// Does one thing at random, as `cell` or else as itself, while its budget lasts.
  void act(Cell* cell);
  void contribute_for(Cell& cell);
  /// The wait for the last act, if a member may do that without risk of deadlock.
  Task<> take_over() {
    if (!std::exchange(last_is_harmless_, false)) return dawdle();
    Task<> wait = std::exchange(pending_.back(), dawdle());
    return wait;
  }

  Plan plan;
  History history;
  bool acting = false;

 private:
  Id note(Verb verb, std::vector<int> indices = {}) {
    history.requests.push_back(
        {new_id(), verb, side_, sender_, std::move(indices), false, false, tick()});
    return history.requests.back().id;
  }
  std::vector<int> some_indices(int least) {
    std::vector<int> indices(least + roll(4 - least));
    for (int& index : indices) index = roll(plan.indices);
    return indices;
  }

  /// The wait for the future of the request that was noted last.
  template <class T>
  Task<> outcome_of(Future<T> future) {
    Request& request = history.requests.back();
    request.has_future = true;
    request.names_targets = !std::is_void_v<T> && request.verb != Verb::contribute;
    return record(std::move(future), {.request = request.id, .side = request.side});
  }
  template <class T>
  Task<> record(Future<T> future, Outcome outcome) {
    try {
      if constexpr (std::is_void_v<T>) {
        co_await future;
      } else {
        outcome.values = co_await future;
      }
    } catch (const amulet::Error& error) {
      outcome.error = error.what();
    }
    outcome.time = tick();
    history.outcomes.push_back(std::move(outcome));
  }
  void await_later(Task<> wait, bool is_harmless = false) {
    pending_.push_back(std::move(wait));
    self().send<&Driver::await_oldest>();
    last_is_harmless_ = is_harmless;
  }

  void send(const Cells& cells);
  template <class Many>
  void fan_out(const Many& many, Id id);
  Task<> nest_reduces(int side, Cells cells);
  void insert(const Cells& cells);
  void become(Id sender, int side) {
    sender_ = sender;
    side_ = side;
  }

  amulet::detail::Random random_;
  Id serial_ = 0;
  const Id id_ = new_id();
  Id sender_ = id_;
  int side_ = 0;
  std::array<Cells, 2> arrays_;
  std::deque<Task<>> pending_;
  bool last_is_harmless_ = false;
};

class Cell : public amulet::Element<Cell> {
 public:
  Cell() = default;
  Cell(Drivers drivers, int side, Id request, bool frail = false) : side(side), drivers_(drivers) {
    life = driver().new_id();
    const bool throws = frail && driver().roll(2) == 0;
    driver().history.births.push_back({life, request, my_index(), throws, tick()});
    maybe_act();
    if (!throws) return;
    driver().history.deaths.push_back({life, 0, tick()});
    throw amulet::Error("stillborn");
  }
  ~Cell() {
    if (leaving_ || drivers_.local() == nullptr) return;
    driver().expect(frames_ == 0 && !driver().acting, "an element was destroyed while pinned");
    driver().history.deaths.push_back({life, mail.size(), tick()});
  }
  void pup(auto& p) { p | life | side | drivers_; }
  void before_migration() {
    driver().expect(frames_ == 0 && !driver().acting, "an element migrated while pinned");
    leaving_ = true;
    maybe_act();
  }
  void after_migration() { maybe_act(); }

  Ids touch(Id request) {
    const Time start = begin();
    maybe_act();
    return end(request, start);
  }
  Task<Ids> linger(Id request) {
    const Time start = begin();
    if (maybe_act()) co_await driver().take_over();
    co_await driver().dawdle();
    while (mail.size() != 0) {
      const Id letter = co_await mail.receive();
      end(letter, begin());
    }
    maybe_act();
    co_return end(request, start);
  }
  Task<Ids> wait_at_gate(Id request) {
    const Time start = begin();
    at_gate_.insert(request);
    co_await gate.receive(amulet::Tag{request});
    co_return end(request, start);
  }
  void open_gate(Id request, Id waiting) {
    if (at_gate_.erase(waiting) != 0) self().send<&Cell::gate>(amulet::Tag{waiting});
    touch(request);
  }
  void contribute_now(Id request) {
    touch(request);
    driver().contribute_for(*this);
  }
  std::vector<int> index() const { return {my_index()}; }
  bool is_with(const Cells& partners) const { return partners[my_index()].local() != nullptr; }

  amulet::Inbox<Id> mail;
  amulet::Inbox<> gate;
  Id life = 0;
  int side = 0;

 private:
  Driver& driver() const { return *drivers_.local(); }
  Time begin() {
    driver().expect(!driver().acting, "a send ran a method");
    ++frames_;
    return tick();
  }
  Ids end(Id request, Time start) {
    --frames_;
    driver().history.runs.push_back({life, request, start, tick()});
    return {life};
  }
  bool maybe_act() {
    if (driver().roll(3) == 0) return false;
    driver().act(this);
    return true;
  }

  Drivers drivers_;
  std::set<Id> at_gate_;
  int frames_ = 0;
  bool leaving_ = false;
};

Cells Driver::create(int side, Cells partner) {
  using amulet::with;
  become(id_, side);
  if (!plan.dense) {
    return side == 0 ? Cells::create_empty() : Cells::create_empty(with(amulet::BoundTo{partner}));
  }
  std::vector<int> all(plan.indices);
  std::iota(all.begin(), all.end(), 0);
  const Id id = note(Verb::create, all);
  if (side == 0) return Cells::create(plan.indices, my_array(), side, id);
  return Cells::create(with(amulet::BoundTo{partner}), plan.indices, my_array(), side, id);
}

Task<> Driver::drive(std::array<Cells, 2> both) {
  arrays_ = both;
  while (plan.budget > 0) {
    act(nullptr);
    co_await dawdle();
  }
}

Task<> Driver::demolish(int side, Cells cells) {
  for (int pause = plan.ends_calm ? 0 : roll(12); pause > 0; --pause) co_await dawdle();
  become(id_, side);
  note(Verb::destroy_array);
  co_await outcome_of(cells.destroy());
}

/// Inserts every index, and has each member contribute, so that the oracle learns its next round.
Task<> Driver::fill(int side) {
  const Cells cells = arrays_[side];
  std::vector<int> missing;
  do {
    become(id_, side);
    co_await outcome_of(cells.insert_all(missing, my_array(), side, note(Verb::insert, missing)));
    become(id_, side);
    cells.broadcast<&Cell::contribute_now>(note(Verb::broadcast));
    co_await amulet::quiescence();
    missing.resize(plan.indices);
    std::iota(missing.begin(), missing.end(), 0);
    for (const int index : co_await cells.reduce<&Cell::index>(amulet::op::concat)) {
      std::erase(missing, index);
    }
  } while (!missing.empty());
}

void Driver::act(Cell* cell) {
  last_is_harmless_ = false;
  if (plan.budget <= 0) return;
  --plan.budget;
  int side = plan.bound ? roll(2) : 0;
  if (cell != nullptr && (!arrays_[side] || roll(2) == 0)) side = cell->side;
  const Cells whole = cell != nullptr && side == cell->side ? cell->my_array() : arrays_[side];
  const Cells cells = whole.with(amulet::Priority{roll(4) == 0 ? roll(5) - 2 : 0});
  const int index = roll(plan.indices);
  become(cell != nullptr ? cell->life : id_, side);
  acting = true;
  switch (plan.deck[roll(static_cast<int>(plan.deck.size()))]) {
    case Act::send:
      send(cells);
      break;
    case Act::mail:
      cells[index].send<&Cell::mail>(amulet::Tag{}, note(Verb::mail, {index}));
      break;
    case Act::multicast: {
      const std::vector<int> indices = some_indices(0);
      fan_out(cells.section(indices), note(Verb::letter, indices));
      break;
    }
    case Act::broadcast:
      fan_out(cells, note(Verb::broadcast));
      break;
    case Act::nested_reduces:
      if (plan.ends_calm) await_later(nest_reduces(side, cells));
      break;
    case Act::insert:
      insert(cells);
      break;
    case Act::destroy:
      if (cell != nullptr && roll(2) == 0) {
        cell->destroy();
      } else {
        note(Verb::destroy, {index});
        await_later(outcome_of(cells[index].destroy()));
      }
      break;
    case Act::contribute:
      if (cell != nullptr) contribute_for(*cell);
      break;
    default:
      if (cell != nullptr) cell->migrate(roll(amulet::num_pes()));
  }
  acting = false;
  if (cell != nullptr && roll(3) == 0) act(cell);
}

void Driver::send(const Cells& cells) {
  const int index = roll(plan.indices);
  const Id id = note(Verb::letter, {index});
  switch (roll(4)) {
    case 0:
      return cells[index].send<&Cell::touch>(id);
    case 1:
      return cells[index].send<&Cell::linger>(id);
    case 2:
      return await_later(outcome_of(cells[index].call<&Cell::touch>(id)), plan.ends_calm);
    default:
      return await_later(outcome_of(cells[index].call<&Cell::linger>(id)));
  }
}

/// With no future to refuse it by, one that meets a destroyed array would end the job.
template <class Many>
void Driver::fan_out(const Many& many, Id id) {
  constexpr auto kConcat = amulet::op::concat;
  switch (roll(plan.ends_calm ? 6 : 3)) {
    case 0:
      return await_later(outcome_of(many.template reduce<&Cell::touch>(kConcat, id)),
                         plan.ends_calm);
    case 1:
      return await_later(outcome_of(many.template reduce<&Cell::linger>(kConcat, id)));
    case 2:
      return await_later(outcome_of(many.template call<&Cell::linger>(id)));
    case 3:
      return many.template broadcast<&Cell::linger>(id);
    default:
      return many.template broadcast<&Cell::touch>(id);
  }
}

/// The earlier of two reduces cannot finish until the later has.
Task<> Driver::nest_reduces(int side, Cells cells) {
  become(id_, side);
  const Id outer = note(Verb::broadcast);
  await_later(outcome_of(cells.reduce<&Cell::wait_at_gate>(amulet::op::concat, outer)));
  co_await outcome_of(cells.reduce<&Cell::touch>(amulet::op::concat, note(Verb::broadcast)));
  become(id_, side);
  cells.broadcast<&Cell::open_gate>(note(Verb::broadcast), outer);
}

void Driver::insert(const Cells& cells) {
  const std::vector<int> indices = roll(2) == 0 ? some_indices(1) : std::vector{roll(plan.indices)};
  const Id id = note(Verb::insert, indices);
  const bool frail = roll(5) == 0;
  const auto far = amulet::with(amulet::OnPe{roll(amulet::num_pes())});
  await_later(outcome_of(roll(2) == 0 ? cells.insert_all(far, indices, my_array(), side_, id, frail)
                                      : cells.insert_all(indices, my_array(), side_, id, frail)),
              true);
}

void Driver::contribute_for(Cell& cell) {
  become(cell.life, cell.side);
  const Ids value{note(Verb::contribute)};
  if (plan.allreduces[cell.side]) {
    return await_later(outcome_of(cell.allreduce(amulet::op::concat, value)), true);
  }
  const amulet::Proxy<Driver> collector = my_array()[plan.collector];
  cell.contribute(amulet::op::concat, value,
                  cell.side == 0 ? collector.callback<&Driver::collect<0>>()
                                 : collector.callback<&Driver::collect<1>>());
}

/// Returns when that was so.
Task<Time> fall_calm(std::size_t indices, Drivers drivers, std::array<Cells, 2> arrays) {
  co_await amulet::quiescence();
  co_await drivers.call<&Driver::stop>();
  const int sides = arrays[1] ? 2 : 1;
  // Filling one array can release a member of the other that has asked to be destroyed.
  do {
    for (int side = 0; side < sides; ++side) co_await drivers[0].call<&Driver::fill>(side);
  } while ((co_await arrays[0].reduce<&Cell::index>(amulet::op::concat)).size() < indices);
  const bool together =
      co_await arrays[0].reduce<&Cell::is_with>(amulet::op::logical_and, arrays[sides - 1]);
  drivers.local()->expect(together, "bound elements have parted");
  co_await amulet::quiescence();
  co_return tick();
}

Task<> storm(std::uint64_t seed) {
  const Plan plan = plan_for(seed, amulet::num_pes());
  const Drivers drivers = Drivers::create(plan);
  co_await drivers.ready();
  const auto anyone = [&] { return drivers[drivers.local()->roll(amulet::num_pes())]; };
  std::array<Cells, 2> arrays;
  arrays[0] = co_await anyone().call<&Driver::create>(0, Cells());
  if (plan.bound) arrays[1] = co_await anyone().call<&Driver::create>(1, arrays[0]);
  std::vector<Future<>> work;
  for (int pe = 0; pe < amulet::num_pes(); ++pe) {
    work.push_back(drivers[pe].call<&Driver::drive>(arrays));
  }
  if (plan.ends_calm) co_await amulet::when_all(std::exchange(work, {}));
  if (plan.bound && !plan.ends_calm) co_await arrays[1].ready();
  Time calm = 0;
  if (plan.ends_calm) calm = co_await fall_calm(plan.indices, drivers, arrays);
  for (const int side : {0, 1}) {
    if (arrays[side]) work.push_back(anyone().call<&Driver::demolish>(side, arrays[side]));
  }
  co_await amulet::when_all(std::move(work));
  co_await amulet::quiescence();
  History history = co_await drivers.reduce<&Driver::hand_in>(amulet::op::concat);
  const std::string breach = judge(std::move(history), calm);
  if (!breach.empty()) throw amulet::Error(breach);
}

void run_storm(test::Setup setup, std::uint64_t seed) {
  if (seed % 5 < 2) setup.flags.emplace_back("+location-cache=1");
  std::string flags;
  for (const std::string& flag : setup.flags) flags += " " + flag;
  const test::Ending ending = test::run_job(setup, [seed] { return storm(seed); });
  CHECK_MESSAGE(ending.code == 0, "seed ", seed, ",", flags, ": ", ending.error);
}

TEST_CASE("torture: simulated" * doctest::skip(test::under_mpirun())) {
  constexpr std::array kPeCounts{2, 1, 3, 5, 8, 13, 4};
  for (const std::uint64_t seed : test::seeds(700)) {
    test::Setup setup = test::simulated(kPeCounts[seed % kPeCounts.size()], seed, seed % 2 == 1);
    if (seed % 4 == 2 && setup.flags[0] == "+p8") setup.flags.emplace_back("+ppn=4");
    run_storm(setup, seed);
  }
}

TEST_CASE("torture: on threads or processes") {
  constexpr std::uint64_t kStormsAJob = 8;
  std::uint64_t seed = 0;
  for (const test::Setup& setup : test::setups(0)) {
    if (setup.adjust) continue;  // AMULET_TEST_SEEDS has added simulations.
    for (std::uint64_t i = 0; i < kStormsAJob; ++i) run_storm(setup, seed++);
  }
}

}  // namespace
}  // namespace torture
