// The objects of the mixed test. Everything that they do adds to some total, so that the order in
// which things happen does not matter, and a plain model can tell what each total must be.
#pragma once

#include <amulet/compose.hpp>
#include <amulet/external.hpp>
#include <amulet/moving.hpp>
#include <amulet/process.hpp>
#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "tests/support/jobs.hpp"

namespace mixed {

using amulet::Task;
using Sum = std::int64_t;

class Cell;
class Relay;
using Cells = amulet::Array<Cell>;

struct Mailbox {
  amulet::Inbox<Sum> mail;
};

/// How many messages a process's cells have taken by `add_from_outside`.
struct Visits {
  void pup(auto& p) {
    Sum plain = count;
    p | plain;
    count = plain;
  }
  void inherit(const Visits& old, bool heir) { count += heir ? old.count.load() : 0; }

  std::atomic<Sum> count = 0;
};

/// What every PE reaches.
struct Commons {
  amulet::Shared<Sum> factor;
  amulet::Cache<Sum, Sum> doubles;
  amulet::PerProcess<Visits> visits;
};

struct Amount {
  virtual ~Amount() = default;
  virtual Sum value() const = 0;
};
struct Halved : amulet::Derived<Halved, Amount> {
  Sum value() const override { return twice / 2; }
  void pup(auto& p) { p | twice; }

  Sum twice = 0;
};

class Cell : public Mailbox, public amulet::Element<Cell> {
 public:
  Cell() = default;
  virtual ~Cell() = default;

  virtual Sum bonus() const { return 0; }
  void add_boxed(std::unique_ptr<Amount> amount) { total_ += amount->value(); }
  /// A message that comes before its turn adds nothing.
  void add_in_turn(int series, int turn, Sum amount) {
    if (turns_[series]++ == turn) add_and_move(amount, static_cast<int>(amount) + turn);
  }
  void add(Sum amount) { total_ += amount; }
  void add_all(const std::vector<Sum>& amounts) {
    for (const Sum amount : amounts) total_ += amount;
  }
  Task<> add_shared(amulet::Shared<Sum> factor, Sum amount) {
    co_await amulet::yield();
    total_ += *factor * amount;
  }
  /// Each step hands the amount on unchanged.
  Task<> add_from_outside(Commons commons, Sum amount) {
    amount = co_await amulet::offload([amount] { return amount; });
    const amulet::ExternalPromise<Sum> promise;
    const amulet::Future<Sum> promised = promise.future();
    int polls = 0;
    co_await amulet::until([&] { return ++polls > 3; });
    promise.set_value(amulet::parallel_reduce(0, amount, amulet::op::sum, [](Sum) { return 1; }));
    total_ += co_await promised;
    ++commons.visits->count;
  }
  Task<> add_cached(Commons commons, Sum amount) {
    const Sum key = amount % 4;
    const Sum doubled = co_await commons.doubles.get(key, [key]() -> Task<Sum> {
      co_await amulet::yield();
      co_return 2 * key;
    });
    total_ += amount + doubled - (2 * key);
  }
  void add_and_move(Sum amount, int pe) {
    total_ += amount;
    migrate(pe % amulet::num_pes());
  }
  Sum weight(Sum amount) const { return amount * (my_index() + 1); }
  void give(Sum amount, const amulet::Callback<Sum>& to) {
    contribute(amulet::op::sum, weight(amount), to);
  }
  /// It may move at each step, and gives its weight at the end.
  Task<Sum> weight_in_steps(Sum amount, int steps) {
    for (; steps > 0; --steps) {
      co_await amulet::move_point<&Cell::weight_in_steps>(amount, steps);
      if (steps == 2) migrate(static_cast<int>(amount) % amulet::num_pes());
      co_await amulet::yield();
    }
    co_return weight(amount);
  }
  Task<> agree(Sum amount) { add(co_await allreduce(amulet::op::sum, weight(amount))); }
  Task<> agree_by(int tag, Sum amount) {
    add(co_await allreduce(amulet::Tag{tag}, amulet::op::sum, weight(amount)));
    // The tag is free again. The heaviest member is the last.
    const std::pair own(weight(amount), my_index());
    const auto heaviest = co_await allreduce(amulet::Tag{tag}, amulet::op::greatest, own);
    add(heaviest.second);
  }
  Task<> agree_in(amulet::Section<Cell> team, int tag, Sum amount) {
    auto all = team.allreduce(amulet::Tag{tag}, amulet::op::sum, weight(amount));
    auto before = team.scan(amulet::Tag{tag}, amulet::op::sum, weight(amount));
    add(co_await all);
    add(co_await before);
  }
  Task<> add_those_before(int tag, Sum amount) {
    add(co_await amulet::scan(amulet::Tag{tag}, amulet::op::sum, weight(amount)));
  }

  /// Its index and its total. Mail counts, and stays in the inbox.
  Task<std::vector<std::pair<int, Sum>>> report() {
    Sum in_mail = 0;
    for (std::size_t left = mail.size(); left > 0; --left) in_mail += co_await mail.receive();
    if (in_mail != 0) self().send<&Cell::mail>(amulet::Tag{}, in_mail);
    co_return std::vector{std::pair(my_index(), total_ + in_mail + bonus())};
  }

  void remember(int live_index) { live_index_ = live_index; }
  void after_restore() { self().send<&Cell::insert_live_index>(); }
  Task<> insert_live_index() {
    try {
      co_await my_array().insert(amulet::with(amulet::OnPe{amulet::my_pe()}), live_index_);
    } catch (const amulet::Error&) {
      co_return;
    }
    throw amulet::Error("a live index was inserted during a restore");
  }

  void pup(auto& p) { p | total_ | live_index_ | turns_; }

 private:
  Sum total_ = 0;
  int live_index_ = 0;
  std::map<int, int> turns_;
};

class RichCell : public amulet::Derived<RichCell, Cell> {
 public:
  explicit RichCell(Sum bonus = 0) : bonus_(bonus) {}

  Sum bonus() const override { return bonus_; }
  void pup(auto& p) {
    Cell::pup(p);
    p | bonus_;
  }

 private:
  Sum bonus_;
};

constexpr int kTurns = 4;

struct Courier : amulet::Chare<Courier> {
  Courier(const amulet::Proxy<Cell>& to, Sum amount) {
    to.send<&Cell::add>(amount);
    destroy();
  }
};

enum class Verb : std::uint8_t {
  // These wait for an index that has no element.
  send,
  send_large,
  mail,
  move,
  courier,
  boxed,
  in_order,
  cached,
  multicast,
  // These need their elements.
  call,
  outside,
  section_reduce,
  gather,
  section_collectives,
  // These reach every element of an array.
  broadcast,
  reduce,
  contribute,
  allreduce,
  tagged,
  scan,
  count,
  insert,
  destroy,
};

struct Deed {
  Verb verb = Verb::send;
  Cells cells;  ///< With a priority and a strategy.
  std::vector<int> indices;
  Sum amount = 0;
  amulet::Callback<Sum> callback;
  Sum expected = 0;  ///< Of a reduce.
  bool may_be_refused = false;
  int serial = 0;  ///< No other deed has it.
};

/// Does deeds from its PE, and adds up the reductions that come to it.
class Relay : public amulet::Branch<Relay> {
 public:
  Task<> perform(Deed deed, Commons commons) const {
    try {
      co_await attempt(deed, commons);
    } catch (const amulet::Error& error) {
      const bool was_refused = std::string_view(error.what()).ends_with("has been destroyed");
      if (!deed.may_be_refused || !was_refused) throw;
    }
  }
  void collect(Sum value) { collected_ += value; }
  Sum collected() const { return collected_; }
  Sum visits(const Commons& commons) const {
    return my_index() % amulet::topology().pes_per_process() == 0 ? commons.visits->count.load()
                                                                  : 0;
  }

  void pup(auto& p) { p | collected_; }
  void inherit(const Relay& old, bool heir) { collected_ += heir ? old.collected_ : 0; }

 private:
  static Task<> attempt(const Deed& deed, const Commons& commons) {
    const Cells& cells = deed.cells;
    const amulet::Proxy<Cell> one = cells[deed.indices[0]];
    const Sum amount = deed.amount;
    const auto check = [&](Sum result) {
      if (result != deed.expected && !deed.may_be_refused) throw amulet::Error("a reduce is wrong");
    };
    std::vector<Sum> many(deed.verb == Verb::send_large ? 3000 : 1);
    many.back() = amount;
    switch (deed.verb) {
      case Verb::send:
        co_return one.send<&Cell::add_shared>(commons.factor, amount);
      case Verb::cached:
        one.send<&Cell::add_cached>(commons, amount);
        if (amount % 3 == 0) co_await commons.doubles.clear();
        co_return;
      case Verb::outside:
        co_return one.send<&Cell::add_from_outside>(commons, amount);
      case Verb::send_large:
        co_return one.send<&Cell::add_all>(std::move(many));
      case Verb::mail:
        co_return one.send<&Cell::mail>(amulet::Tag{}, amount);
      case Verb::move:
        co_return one.send<&Cell::add_and_move>(amount, static_cast<int>(amount));
      case Verb::courier:
        co_return (void) amulet::spawn<Courier>(one, amount);
      case Verb::boxed: {
        auto box = std::make_unique<Halved>();
        box->twice = 2 * amount;
        co_return one.send<&Cell::add_boxed>(std::move(box));
      }
      case Verb::in_order:
        for (int turn = 0; turn < kTurns; ++turn) {
          one.with(amulet::InOrder{})
              .with(amulet::Priority{-turn})
              .send<&Cell::add_in_turn>(deed.serial, turn, amount);
        }
        co_return;
      case Verb::gather: {
        Sum hash = 0;
        for (const Sum each : co_await cells.section(deed.indices)
                                  .gather<&Cell::weight_in_steps>(amount, amount % 4)) {
          hash = (7 * hash) + each;
        }
        co_return check(hash);
      }
      case Verb::section_collectives: {
        const amulet::Section<Cell> team = cells.section(deed.indices);
        co_return team.broadcast<&Cell::agree_in>(team, deed.serial, amount);
      }
      case Verb::tagged:
        co_return cells.broadcast<&Cell::agree_by>(deed.serial, amount);
      case Verb::scan:
        co_return cells.broadcast<&Cell::add_those_before>(deed.serial, amount);
      case Verb::multicast:
        co_return cells.section(deed.indices).broadcast<&Cell::add>(amount);
      case Verb::call:
        co_return co_await one.call<&Cell::add>(amount);
      case Verb::section_reduce:
        co_return check(
            co_await cells.section(deed.indices).reduce<&Cell::weight>(amulet::op::sum, amount));
      case Verb::broadcast:
        co_return cells.broadcast<&Cell::add>(amount);
      case Verb::reduce:
        co_return check(
            co_await cells.reduce<&Cell::weight_in_steps>(amulet::op::sum, amount, amount % 4));
      case Verb::contribute:
        co_return cells.broadcast<&Cell::give>(amount, deed.callback);
      case Verb::allreduce:
        co_return co_await cells.call<&Cell::agree>(amount);
      case Verb::insert:
        if (amount != 0) co_return co_await cells.insert<RichCell>(deed.indices[0], amount);
        co_return co_await cells.insert(deed.indices[0]);
      default:
        co_return co_await one.destroy();
    }
  }

  Sum collected_ = 0;
};

}  // namespace mixed
