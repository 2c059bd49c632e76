// The objects of the torture test: cells, and a driver on each PE that sets things off.
#pragma once

#include <array>
#include <chrono>
#include <deque>
#include <numeric>
#include <set>

#include "amulet/runtime/machine/random.hpp"
#include "tests/runtime/collectives/history.hpp"
#include "tests/support/jobs.hpp"

namespace torture {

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

inline Plan plan_for(std::uint64_t seed, int pes) {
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

inline Time tick() {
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

}  // namespace torture
