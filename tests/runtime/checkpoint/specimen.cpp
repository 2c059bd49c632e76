// The specimen's objects, and what it does before and after its checkpoint.
#include "tests/runtime/checkpoint/specimen.hpp"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "tests/runtime/checkpoint/curios.hpp"

namespace specimen {

using Place = amulet::Index<2>;

class Log : public amulet::Chare<Log> {
 public:
  void note(const std::string& line) { lines_.push_back(line); }
  void note_sum(double sum) { note("exact sum " + std::to_string(sum)); }
  void note_barrier() { note("barrier"); }
  Lines lines() const { return lines_; }
  void pup(auto& p) { p | lines_; }

 private:
  Lines lines_;
};

/// It leaves a fourth PE empty.
struct Diagonal {
  int shift = 0;
  int operator()(const Place& at, int pes) const {
    return (at[0] + at[1] + shift) % std::min(pes, 3);
  }
};

class Tally : public amulet::Branch<Tally> {
 public:
  Tally() = default;
  explicit Tally(int weight) : weight_(weight) {}

  void count(int amount) { total_ += weight_ * amount; }
  int total() const { return total_; }
  void inherit(const Tally& old, bool heir) {
    weight_ = old.weight_;
    if (heir) total_ += old.total_;
  }
  void pup(auto& p) { p | weight_ | total_; }

 private:
  int weight_ = 0;
  int total_ = 0;
};

class Cell : public amulet::Element<Cell, Place> {
 public:
  Cell() = default;
  Cell(amulet::Shared<std::vector<int>> table, amulet::Group<Tally> tally)
      : table_(table), tally_(tally), value_(number() * 100) {
    set_load(1 + number());
    set_migratable(number() != 5);
  }

  amulet::Inbox<std::string> words;
  amulet::Inbox<int, std::vector<double>> numbers;

  void wander() { migrate(number() / 2 % std::min(amulet::num_pes(), 3)); }
  void add(int amount) {
    value_ += amount * table_->at(number());
    tally_.local()->count(amount);
  }
  void vote(const Callback<double>& done) {
    const double value = number() == 0 ? 1e30 : number() == 11 ? -1e30 : number();
    contribute(op::exact_sum, value, done);
  }
  void meet(const Callback<>& done) { contribute(done); }
  Task<Lines> describe() {
    std::string line = "cell " + std::to_string(number()) + ": " + std::to_string(value_);
    while (words.size() != 0) line += " " + co_await words.receive(Tag{7, number()});
    if (numbers.size() != 0) {
      const auto [count, values] = co_await numbers.receive();
      line += " " + std::to_string(count) + " " + std::to_string(values.at(1));
    }
    co_return Lines{line};
  }
  void pup(auto& p) { p | table_ | tally_ | value_; }

 private:
  int number() const { return my_index()[0] * 3 + my_index()[1]; }

  amulet::Shared<std::vector<int>> table_;
  amulet::Group<Tally> tally_;
  int value_ = 0;
};

class Shadow : public amulet::Element<Shadow, Place> {
 public:
  int beside(const Array<Cell>& cells) const {
    return cells[my_index()].local() != nullptr ? 1 : 0;
  }
  void pup(auto& /*p*/) {}
};

class Word : public amulet::Element<Word, std::string> {
 public:
  void hear(std::span<const double> values) { heard_ += values.back(); }
  void take(int result) { results_ += " " + std::to_string(result); }
  void rank(int scale, const Callback<int>& done) {
    contribute(op::max, scale * static_cast<int>(my_index().size()), done);
  }
  Lines describe() const {
    return {"word " + my_index() + ": " + std::to_string(heard_) + results_};
  }
  void pup(auto& p) { p | heard_ | results_; }

 private:
  double heard_ = 0;
  std::string results_;
};

struct State {
  Array<Cell> cells;
  Array<Shadow> shadows;
  Array<Word> words, voters, gone;
  amulet::Group<Tally> tally;
  amulet::Section<Cell> corners;
  amulet::Proxy<Log> log;
  Callback<std::string> to_chare;
  Callback<int> to_element, to_all, to_promise;
  Curios curios;
};

struct Dough : amulet::Element<Dough> {
  void stir(std::uint64_t spoon) {
    for (std::uint64_t& value : values) value = spoon = (spoon ^ value) * 6364136223846793005U + 1;
  }
  std::uint64_t taste() const { return values.back() * (2 * my_index() + 1); }
  void pup(auto& p) { p | values; }

  std::vector<std::uint64_t> values = std::vector<std::uint64_t>(20'000);
};

struct Baking {
  Array<Dough> dough;
  int step = 0;
  std::uint64_t checksum = 0;
};

namespace {

Place place_of(int number) { return {number / 3, number % 3}; }

Callback<int> streamed_to_one(const Array<Cell>& cells) {
  const auto streamed = cells.via("trickle", kStreaming);
  return streamed[place_of(7)].with(amulet::Priority{2}).callback<&Cell::add>();
}

Callback<int> down_a_tree(const Array<Cell>& cells) {
  return cells.via("fan", amulet::comlib::Tree{3}).callback<&Cell::add>();
}

/// Three cells have joined the first round, one of them the second too, and one has since ended.
Task<> leave_rounds_half_done(const State& state) {
  for (const int number : {0, 4, 9}) {
    co_await state.cells[place_of(number)].call<&Cell::vote>(state.log.callback<&Log::note_sum>());
  }
  co_await state.cells[place_of(4)].call<&Cell::meet>(state.log.callback<&Log::note_barrier>());
  co_await state.cells[place_of(9)].destroy();
}

Task<> finish_rounds(const State& state) {
  for (const int number : {1, 2, 3, 5, 6, 7, 8, 10, 11}) {
    co_await state.cells[place_of(number)].call<&Cell::vote>(state.log.callback<&Log::note_sum>());
  }
  for (const int number : {0, 1, 2, 3, 5, 6, 7, 8, 10, 11}) {
    state.cells[place_of(number)].send<&Cell::meet>(state.log.callback<&Log::note_barrier>());
  }
}

/// Two results, sends and calls wait for an element that is yet to be inserted.
Task<> write_to_the_absent(const State& state) {
  const auto late = state.words["late"];
  for (const int scale : {2, 1}) {
    co_await state.voters.call<&Word::rank>(scale, late.callback<&Word::take>());
  }
  late.send<&Word::hear>(std::vector{1.0, 0.25});
  late.call<&Word::hear>(std::vector{8.0});
  state.words.section({"late"}).broadcast<&Word::hear>(std::vector{16.0});
  state.words.section({"late"}).call<&Word::hear>(std::vector{32.0});
}

Task<> set_up(State& state, std::size_t bulk = 1) {
  const auto table =
      co_await amulet::share(std::vector{2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37});
  state.tally = amulet::Group<Tally>::create(3);
  state.cells = Array<Cell>::create(with(amulet::Map{Diagonal{1}}), {4, 3}, table, state.tally);
  state.shadows = Array<Shadow>::create(with(amulet::BoundTo{state.cells}), {4, 3});
  state.words = Array<Word>::create_empty();
  state.voters = Array<Word>::create_empty();
  state.gone = Array<Word>::create_empty();
  state.corners = state.cells.section({Place{0, 0}, Place{3, 2}});
  state.log = amulet::spawn<Log>();
  state.to_chare = state.log.callback<&Log::note>();
  state.to_element = streamed_to_one(state.cells);
  state.to_all = down_a_tree(state.cells);
  state.to_promise = amulet::Promise<int>().callback();
  const Lines names{"amber", "jet", "carnelian"};
  co_await state.words.insert_all(names);
  co_await state.voters.insert_all(names);
  co_await state.gone.destroy();
  co_await state.shadows.ready();
  co_await state.cells.call<&Cell::wander>();
  co_await state.cells.call<&Cell::add>(1);
  for (const char* word : {"early", "earlier"}) {
    state.cells[place_of(2)].send<&Cell::words>(Tag{7, 2}, word);
    co_await amulet::quiescence();
  }
  state.cells[place_of(6)].send<&Cell::numbers>(Tag{}, 42, std::vector{0.5, 1.5});
  state.to_chare("before");
  co_await leave_rounds_half_done(state);
  co_await write_to_the_absent(state);
  co_await state.curios.set_up(bulk);
}

Task<> finish(const State& state, amulet::Future<int> unrelated) {
  state.to_chare("after");
  state.to_element(10);
  state.to_all(100);
  state.to_promise(1);
  co_await state.corners.call<&Cell::add>(1000);
  co_await amulet::balance();
  co_await finish_rounds(state);
  co_await state.words.insert("late");
  const amulet::Proxy<Log> other = amulet::spawn<Log>();
  co_await other.call<&Log::note>("other");
  co_await state.cells.call<&Cell::wander>();
  co_await amulet::quiescence();

  print_sorted(co_await state.cells.reduce<&Cell::describe>(op::concat));
  print_sorted(co_await state.words.reduce<&Word::describe>(op::concat));
  print_sorted(co_await state.log.call<&Log::lines>());
  amulet::print("tally {}\n", co_await state.tally.reduce<&Tally::total>(op::sum));
  amulet::print("bound {}\n", co_await state.shadows.reduce<&Shadow::beside>(op::sum, state.cells));
  const bool kept = state.to_element == streamed_to_one(state.cells) &&
                    state.to_all == down_a_tree(state.cells) &&
                    state.to_all != state.cells.callback<&Cell::add>();
  amulet::print("strategies are {}\n", kept ? "kept" : "lost");
  amulet::print("a new promise is {}\n", unrelated.ready() ? "hit" : "untouched");
  try {
    co_await state.gone["x"].call<&Word::hear>(std::vector{1.0});
  } catch (const amulet::Error& error) {
    amulet::print("{}\n", error.what());
  }
  co_await state.curios.finish();
}

}  // namespace

Task<> run(std::string folder) {
  // These are made first, so that their ids would be the checkpoint's if nothing prevented that.
  std::vector<amulet::Promise<int>> promises(1);
  promises[0].callback();
  const auto scratch = Array<Word>::create_empty();
  State state;
  if (!co_await amulet::restore(state)) {
    co_await set_up(state);
    if (!folder.empty()) co_await amulet::checkpoint(folder, state);
  }
  co_await scratch.insert("scratch");
  co_await finish(state, promises[0].future());
}

Task<> save(std::string folder, std::size_t bulk) {
  State state;
  if (!co_await amulet::restore(state)) co_await set_up(state, bulk);
  co_await amulet::checkpoint(folder, state);
}

Task<> churn(std::string folder, int steps) {
  Baking baking;
  if (!co_await amulet::restore(baking)) baking.dough = Array<Dough>::create(12);
  amulet::print("from step {}\n", baking.step);
  amulet::flush();
  while (baking.step < steps) {
    co_await baking.dough.call<&Dough::stir>(baking.checksum + ++baking.step);
    baking.checksum = co_await baking.dough.reduce<&Dough::taste>(op::sum);
    co_await amulet::checkpoint(folder, baking);
  }
  amulet::print("checksum {}\n", baking.checksum);
}

}  // namespace specimen
