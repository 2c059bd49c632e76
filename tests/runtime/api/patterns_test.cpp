// The classic patterns, on each kind of object: rings, broadcasts, multicasts, reductions,
// callbacks, templates, inheritance, and a search that ends by quiescence.

#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;

template <class T>
using ElementOfInt = Element<T, int>;

template <template <class> class Base>
struct Player : Base<Player<Base>> {
  void pup(auto& p) { p | heard; }

  void pass(Ints route, int count, int left, const Callback<Ints>& done) const {
    route.push_back(this->my_index());
    if (left == 1) return done(route);
    this->my_array()[(this->my_index() + 1) % count].template send<&Player::pass>(route, count,
                                                                                  left - 1, done);
  }
  void hear(int number) { heard.push_back(number); }
  void announce(int number) const { this->my_array().template broadcast<&Player::hear>(number); }
  std::vector<Ints> confess() { return {std::exchange(heard, {})}; }
  Ints who() const { return {this->my_index()}; }
  void offer(int factor, const Callback<int>& total) {
    this->contribute(op::sum, factor * (this->my_index() + 1), total);
  }
  void arrive(const Callback<>& all_here) { this->contribute(all_here); }
  Task<int> agree() {
    const int most = co_await this->allreduce(op::max, this->my_index());
    co_await this->allreduce();
    co_return most;
  }

  Ints heard;
};

template <class P>
Task<> check_rings(auto players, int count) {
  std::vector<Future<Ints>> tokens;
  for (int start = 0; start < count; ++start) {
    Promise<Ints> promise;
    players[start].template send<&P::pass>(Ints{}, count, 2 * count, promise.callback());
    tokens.push_back(promise.future());
  }
  for (int start = 0; const Ints& route : co_await when_all(tokens)) {
    Ints expected = count_to(2 * count);
    for (int& stop : expected) stop = (stop + start) % count;
    CHECK(route == expected);
    ++start;
  }
}

template <class P>
Task<> check_broadcasts(auto players, int count) {
  for (int i = 0; i < count; ++i) players[i].template send<&P::announce>(i);
  co_await quiescence();
  const std::vector<Ints> all = co_await players.template reduce<&P::confess>(op::concat);
  CHECK(sorted(all.at(0)) == count_to(count));
  CHECK(all == std::vector(count, all.at(0)));

  const auto even = players.section(0, count, 2);
  even.template broadcast<&P::hear>(7);
  co_await quiescence();
  for (int i = 0; i < count; ++i) {
    CHECK((co_await players[i].template call<&P::confess>())[0] == Ints(1 - i % 2, 7));
  }
  CHECK(sorted(co_await even.template reduce<&P::who>(op::concat)) == even.indices());
}

template <class P>
Task<> check_reductions(auto players, int count) {
  const int triangle = count * (count + 1) / 2;
  Promise<int> total;
  Promise<> all_here;
  players.template broadcast<&P::offer>(1, total.callback());
  players.template broadcast<&P::offer>(2, players.template callback<&P::hear>());
  players.template broadcast<&P::offer>(3, players[count - 1].template callback<&P::hear>());
  players.template broadcast<&P::arrive>(all_here.callback());
  CHECK(co_await players.template reduce<&P::agree>(op::min) == count - 1);
  CHECK(co_await total.future() == triangle);
  co_await all_here.future();
  co_await quiescence();
  for (int i = 0; i < count; ++i) {
    CHECK(sorted((co_await players[i].template call<&P::confess>())[0]) ==
          (i == count - 1 ? Ints{2 * triangle, 3 * triangle} : Ints{2 * triangle}));
  }
}

template <class P>
Task<> check_patterns(auto players, int count) {
  co_await check_rings<P>(players, count);
  co_await check_broadcasts<P>(players, count);
  co_await check_reductions<P>(players, count);
}

TEST_CASE("rings, broadcasts, multicasts, reductions and callbacks work on an array") {
  using P = Player<ElementOfInt>;
  everywhere([] { return check_patterns<P>(Array<P>::create(6), 6); });
}

TEST_CASE("rings, broadcasts, multicasts, reductions and callbacks work on a group") {
  using P = Player<Branch>;
  everywhere([] { return check_patterns<P>(Group<P>::create(), num_pes()); });
}

TEST_CASE("rings, broadcasts, multicasts, reductions and callbacks work on a node group") {
  using P = Player<NodeBranch>;
  everywhere([] { return check_patterns<P>(NodeGroup<P>::create(), topology().num_processes()); });
}

struct Mixin {
  std::string colour() const { return shade; }
  std::string shade = "teal";
};

struct Animal : Element<Animal> {
  virtual ~Animal() = default;
  void pup(auto& p) { p | meals; }
  virtual std::string noise() const { return "..."; }
  int feed() {
    migrate((my_pe() + 1) % num_pes());
    return ++meals;
  }
  template <class V>
  V doubled(V value) const {
    return value + value;
  }
  int meals = 0;
};

struct Dog : Mixin, Animal {
  Dog() = default;
  Dog(std::string name, std::span<const int> tricks) : name(std::move(name)) {
    meals = static_cast<int>(tricks.size());
  }
  void pup(auto& p) {
    Animal::pup(p);
    p | shade | name;
  }
  std::string noise() const override { return name + " barks"; }
  std::string name;
};

TEST_CASE("a derived class answers to its bases' methods, overrides and proxies as it moves") {
  everywhere([]() -> Task<> {
    const Ints tricks{1, 2};
    const auto dogs = Array<Dog>::create(3, "Rex", std::span(tricks));
    const Proxy<Animal> animal = dogs[2];
    CHECK(co_await animal.call<&Animal::feed>() == 3);
    CHECK(co_await animal.call<&Animal::noise>() == "Rex barks");
    CHECK(co_await dogs.reduce<&Dog::feed>(op::sum) == 10);
    CHECK(co_await dogs[1].call<&Dog::noise>() == "Rex barks");
    CHECK(co_await dogs[1].call<&Dog::colour>() == "teal");
    CHECK(co_await animal.call<&Animal::doubled<int>>(4) == 8);
    CHECK(co_await animal.call<&Animal::doubled<std::string>>("ab") == "abab");
  });
}

struct Scoreboard : Branch<Scoreboard> {
  int total() const { return solutions; }
  int solutions = 0;
};

struct Queens : Chare<Queens> {
  Queens(Group<Scoreboard> board, int size, Ints columns) {
    destroy();
    const int row = static_cast<int>(columns.size());
    if (row == size) ++board.local()->solutions;
    columns.push_back(0);
    for (; row < size && columns[row] < size; ++columns[row]) {
      bool safe = true;
      for (int r = 0; r < row; ++r) {
        safe = safe && columns[r] != columns[row] && std::abs(columns[r] - columns[row]) != row - r;
      }
      if (safe) spawn<Queens>(with(Priority{-row}), board, size, columns);
    }
  }
};

TEST_CASE("a search by chares, ended by quiescence, finds the 92 ways to place eight queens") {
  everywhere([]() -> Task<> {
    const auto board = Group<Scoreboard>::create();
    co_await board.ready();
    spawn<Queens>(board, 8, Ints{});
    co_await quiescence();
    CHECK(co_await board.reduce<&Scoreboard::total>(op::sum) == 92);
  });
}

struct Fibonacci : Chare<Fibonacci> {
  Task<int> of(int n) {
    destroy();
    if (n < 2) co_return n;
    const auto [a, b] = co_await when_all(spawn<Fibonacci>().call<&Fibonacci::of>(n - 1),
                                          spawn<Fibonacci>().call<&Fibonacci::of>(n - 2));
    co_return a + b;
  }
};

TEST_CASE("chares that await their children compute a Fibonacci number") {
  everywhere(
      []() -> Task<> { CHECK(co_await spawn<Fibonacci>().call<&Fibonacci::of>(12) == 144); });
}

}  // namespace
