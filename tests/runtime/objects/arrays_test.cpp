// Arrays: their indices, proxies, options, insertion and destruction.
#include <climits>
#include <map>
#include <set>

#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;

template <class I>
struct Slot : Element<Slot<I>, I> {
  Slot() = default;
  explicit Slot(int value) : value(value) {
    CHECK(this->self() == this->my_array()[this->my_index()]);
    CHECK(this->self().local() == this);
  }
  void pup(auto& p) { p | value; }

  void add(int more) { value += more; }
  int get() const { return value; }
  int pe() const { return my_pe(); }
  std::vector<I> index() const { return {this->my_index()}; }
  void end() { this->destroy(); }

  int value = 0;
};
using Cell = Slot<int>;

enum class Octant : std::uint8_t { low, high };
struct OctreeKey {
  std::vector<Octant> path;
  bool operator==(const OctreeKey&) const = default;
};

template <class I>
Task<> check_sparse(std::vector<I> indices) {
  const auto slots = Array<Slot<I>>::create_empty();
  int early = 0;
  for (const I& index : indices) slots[index].template send<&Slot<I>::add>(++early);
  co_await slots.insert_all(indices, 100);
  co_await quiescence();
  int expected = 100;
  for (const I& index : indices) {
    CHECK(co_await slots[index].template call<&Slot<I>::get>() == ++expected);
    const std::vector<I> own = co_await slots[index].template call<&Slot<I>::index>();
    CHECK((own == std::vector{index}));
  }
  const std::vector<I> found = co_await slots.template reduce<&Slot<I>::index>(op::concat);
  CHECK(found.size() == indices.size());
}

TEST_CASE("a sparse array takes any index, and holds messages until their element comes") {
  everywhere([]() -> Task<> {
    co_await check_sparse<int>({0, -1, INT_MIN, INT_MAX, (1 << 24) - 1, 1 << 24});
    co_await check_sparse<std::int64_t>({0, -1, INT64_MIN, INT64_MAX, 1LL << 32, 1LL << 62});
    co_await check_sparse<Index<2>>({{0, 0}, {-1, 5}, {5, -1}, {INT_MAX, INT_MIN}});
    const Words words{"", "a", "A", {"a\0", 2}, std::string(50000, 'x')};
    co_await check_sparse(words);
    const std::vector<OctreeKey> keys{{}, {{Octant::low}}, {{Octant::low, Octant::high}}};
    co_await check_sparse(keys);
  });
}

TEST_CASE("a dense array has one element for each index of its shape") {
  everywhere([]() -> Task<> {
    for (const int size : {0, 1, 2, 31}) {
      const auto line = Array<Cell>::create(size, 1);
      CHECK(line.shape() == size);
      CHECK(sorted(co_await line.reduce<&Cell::index>(op::concat)) == count_to(size));
    }
    using Voxel = Slot<Index<3>>;
    const auto box = Array<Voxel>::create({2, 3, 5}, 1);
    CHECK(box.size() == 30);
    CHECK((box.shape() == Index<3>{2, 3, 5}));
    std::vector<Index<3>> all = co_await box.reduce<&Voxel::index>(op::concat);
    std::ranges::sort(all);
    REQUIRE(all.size() == 30);
    for (int i = 0; i < 30; ++i) {
      const Index<3> index{i / 15, i / 5 % 3, i % 5};
      CHECK((all[i] == index));
      CHECK(((co_await box[index].call<&Voxel::index>())[0] == index));
    }
  });
}

TEST_CASE("an index outside the shape throws at the sender, naming array, index and shape" *
          doctest::test_suite("alone")) {
  succeed(simulated(3, 0), []() -> Task<> {
    const auto line = Array<Cell>::create(10, 0);
    CHECK(error_of([&] { line[10]; }) == Has{"[10]", "Slot<int>", "10"});
    CHECK(error_of([&] { line[-1]; }) == Has{"[-1]", "Slot<int>", "10"});
    CHECK(error_of([&] { line.insert(10, 0); }) == Has{"[10]", "Slot<int>"});
    CHECK(error_of([&] { line.section({3, 10}); }) == Has{"[10]", "Slot<int>"});
    const auto plane = Array<Slot<Index<2>>>::create({4, 6}, 0);
    CHECK(error_of([&] { plane[{0, 6}]; }) == Has{"[0,6]", "4 x 6"});
    CHECK(error_of([&] { plane[{1, -1}]; }) == Has{"[1,-1]", "4 x 6"});
    CHECK(error_of([] { Array<Cell>::create(-1, 0); }) == Has{"an extent is negative"});
    CHECK(error_of([] { Array<Cell>::create_empty().size(); }) == Has{"only a dense array"});
    CHECK(error_of([] { Proxy<Cell>().send<&Cell::add>(1); }) == Has{"proxy is empty"});
    CHECK(error_of([] { Array<Cell>()[0].send<&Cell::add>(1); }) == Has{"proxy is empty"});
    CHECK(error_of([] { Array<Cell>().broadcast<&Cell::add>(1); }) == Has{"proxy is empty"});
    CHECK(co_await line.reduce<&Cell::get>(op::sum) == 0);
  });
}

struct Later;
struct Acquaintances {
  Proxy<Later> one;
  Array<Later> array;
  Group<Later> group;
  NodeGroup<Later> node_group;
  Section<Later> section;
  bool operator==(const Acquaintances&) const = default;
};
struct Later : Element<Later> {
  Acquaintances known;
  Acquaintances echo(const Acquaintances& others) { return known = others; }
  void pup(auto& p) { p | known; }
};

TEST_CASE("proxies are members of an incomplete class, travel, and compare") {
  everywhere([]() -> Task<> {
    const auto array = Array<Later>::create(5);
    const Acquaintances some{.one = array[3], .array = array, .section = array.section({1, 4})};
    CHECK((co_await array[4].call<&Later::echo>(some) == some));
    const Acquaintances none = co_await array[4].call<&Later::echo>(Acquaintances{});
    CHECK_FALSE((none.one || none.array || none.group || none.node_group || none.section));
    CHECK((array[1] != array[2]));
    CHECK((array[1] == array[1].with(Priority{4})));
    CHECK((array != Array<Later>::create(5)));
    CHECK(std::set{array[2], array[1], array[2]}.size() == 2);
    CHECK((array.section({4, 1, 1}) == some.section));
  });
}

struct Backwards {
  int offset;
  int operator()(int index, int num_pes) const { return num_pes - 1 - (index + offset) % num_pes; }
};
struct Nowhere {
  int operator()(int /*index*/, int num_pes) const { return num_pes; }
};

TEST_CASE("options say where elements start, and local() finds those that are here") {
  everywhere(
      []() -> Task<> {
        const auto dealt = Array<Cell>::create(with(Map{map::round_robin}), 9, 0);
        const auto own = Array<Cell>::create(with(Priority{-3}, Map{Backwards{2}}), 9, 0);
        const auto heaped = Array<Cell>::create(with(OnPe{last_pe()}), 9, 0);
        const auto bound = Array<Cell>::create(with(BoundTo{own}), 9, 0);
        const auto sparse = Array<Cell>::create_empty(with(Map{Backwards{1}}));
        co_await sparse.insert_all(count_to(9), 0);
        co_await dealt.ready();
        for (int i = 0; i < 9; ++i) {
          CHECK(co_await dealt[i].call<&Cell::pe>() == i % num_pes());
          CHECK((dealt[i].local() != nullptr) == (i % num_pes() == 0));
          CHECK(co_await own[i].call<&Cell::pe>() == Backwards{2}(i, num_pes()));
          CHECK(co_await bound[i].call<&Cell::pe>() == Backwards{2}(i, num_pes()));
          CHECK(co_await sparse[i].call<&Cell::pe>() == Backwards{1}(i, num_pes()));
          CHECK(co_await heaped[i].call<&Cell::pe>() == last_pe());
          co_await sparse.insert(with(OnPe{i % num_pes()}), 100 + i, 0);
          CHECK(co_await sparse[100 + i].call<&Cell::pe>() == i % num_pes());
        }
      },
      14, false);
}

TEST_CASE("options that cannot work are named") {
  succeed(simulated(3, 0), []() -> Task<> {
    const auto cells = Array<Cell>::create(4, 0);
    CHECK(error_of([] { Array<Cell>::create(with(OnPe{3}), 1, 0); }) ==
          "OnPe names PE 3, but the job has PEs 0 to 2");
    CHECK(error_of([&] { Array<Cell>::create(with(OnPe{0}, BoundTo{cells}), 4, 0); }) ==
          Has{"only one of Map, OnPe and BoundTo"});
    CHECK(error_of([&] { Array<Cell>::create(with(BoundTo{cells}), 5, 0); }) ==
          Has{"its partner's shape"});
    CHECK(error_of([] { Array<Cell>::create_empty(with(Map{map::block})); }) ==
          Has{"need a shape"});
    CHECK(co_await Array<Cell>::create(3, 2).reduce<&Cell::get>(op::sum) == 6);
  });
  fails_with({"the map Nowhere puts index [0] on PE "},
             []() -> Task<> { co_await Array<Cell>::create(with(Map{Nowhere{}}), 1, 0).ready(); });
}

TEST_CASE("an index can be reused, and inserting a live one throws") {
  everywhere([]() -> Task<> {
    const auto cells = Array<Cell>::create(4, 1);
    CHECK(co_await error_awaiting(cells.insert(2, 5)) == "cannot insert Slot<int>[2]: it exists");
    for (int round = 0; round < 6; ++round) {
      if (round % 2 == 0) {
        co_await cells[2].destroy();
      } else {
        co_await cells[2].call<&Cell::end>();
      }
      CHECK(co_await cells.reduce<&Cell::get>(op::sum) == 3);
      Future<int> early = cells[2].call<&Cell::get>();
      co_await cells.insert(with(OnPe{round % num_pes()}), 2, 10 + round);
      CHECK(co_await early == 10 + round);
      CHECK(co_await cells.reduce<&Cell::get>(op::sum) == 13 + round);
    }
  });
}

struct Founder : Branch<Founder> {
  std::vector<Array<Cell>> found() const { return {Array<Cell>::create(3 + my_pe(), 1)}; }
  Task<int> total(Array<Cell> cells) const { co_return co_await cells.reduce<&Cell::get>(op::sum); }
};

TEST_CASE("any PE creates an array, any other uses it, and destroying it fails later calls") {
  everywhere([]() -> Task<> {
    const auto founders = Group<Founder>::create();
    const auto arrays = co_await founders.reduce<&Founder::found>(op::concat);
    CHECK(std::set(arrays.begin(), arrays.end()).size() == num_pes());
    for (const Array<Cell>& cells : arrays) {
      CHECK(co_await founders.reduce<&Founder::total>(op::min, cells) == cells.shape());
      co_await cells.destroy();
      CHECK(co_await error_awaiting(cells[2].call<&Cell::get>()) == Has{"has been destroyed"});
      CHECK(co_await error_awaiting(cells.call<&Cell::get>()) == Has{"has been destroyed"});
      CHECK(co_await error_awaiting(cells.insert(0, 0)) == Has{"has been destroyed"});
    }
  });
}

}  // namespace
