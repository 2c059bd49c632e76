// Descriptors, and the geometry of routers.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "tests/comlib/support.hpp"

namespace descriptors_test {

using amulet::Array;
using amulet::Task;
using amulet::comlib::ArrayInfo;
using amulet::comlib::Members;
using amulet::comlib::Role;
using amulet::comlib::Router;
using amulet::comlib::RoutingTable;

template <class I>
struct Cell : amulet::Element<Cell<I>, I> {
  void pup(auto& p) { p | marks; }
  void borrow(const std::vector<int>& values) { marks += values[0]; }
  void own(std::vector<int> values) { marks += std::exchange(values[0], 0); }
  void go(int pe) { this->migrate(pe); }
  int count() const { return marks; }
  std::vector<int> counts() const { return {marks}; }
  void mark_all(const Array<Cell<std::string>>& routed, const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      routed[name].template send<&Cell<std::string>::own>(std::vector{1});
    }
    routed.end_round();
  }

  int marks = 0;
};
using Point = Cell<amulet::Index<2>>;
using Word = Cell<std::string>;

struct Agent : amulet::Branch<Agent> {
  std::size_t hand_out(const ArrayInfo& info) const {
    return info.destinations().deliver_local<&Point::own>(std::vector{1});
  }
  std::vector<std::string> words_at_home(const Members& words) const {
    return words.home_share(my_index()).indices<std::string>();
  }
  std::vector<std::vector<std::byte>> repacked(const ArrayInfo& info) const {
    return {amulet::pack(info)};
  }
  /// `info` has sources only.
  std::size_t share_size(const ArrayInfo& info) const {
    const Members share = amulet::round_trip(info.home_share(my_index())).sources();
    const std::size_t size = share.indices<amulet::Index<2>>().size();
    CHECK(!share.all());
    CHECK(info.roles()[my_index()] == (size == 0 ? Role::none : Role::source));
    return size;
  }
};

TEST_CASE("a descriptor packs alike, and its shares and roles follow the map") {
  if (test::under_mpirun()) return;
  test::succeed(test::simulated(4, 0), []() -> Task<> {
    const auto points =
        Array<Point>::create(amulet::with(amulet::Map{amulet::map::round_robin}), {2, 3});
    const auto agents = amulet::Group<Agent>::create();
    const auto many = Array<Cell<int>>::create_empty();
    co_await many.ready();
    const ArrayInfo info(points.section({{0, 0}, {1, 1}, {0, 1}}), agents.section({1, 2}));
    const std::vector<std::byte> packed = amulet::pack(info);
    CHECK(amulet::pack(info) == packed);
    CHECK(amulet::unpack<ArrayInfo>(packed) == info);
    CHECK(info.roles() == std::vector{Role::source, Role::both, Role::destination, Role::none});
    CHECK(info.home_share(0).sources().indices<amulet::Index<2>>() ==
          std::vector<amulet::Index<2>>{{0, 0}, {1, 1}});
    const Members nothing = amulet::round_trip(Members(agents.section({1})).home_share(3));
    CHECK(!nothing.all());
    CHECK(nothing.indices().empty());
    CHECK(ArrayInfo({}, agents).roles() == std::vector(4, Role::destination));
    CHECK_THROWS_AS(info.home_share(4), amulet::Error);
    CHECK_THROWS_AS(agents.section({4}), amulet::Error);
    CHECK(to_string(ArrayInfo(many.section(0, 100'000, 1), {})).size() < 120);

    const auto words = Array<Word>::create_empty();
    const std::vector<std::string> names{"a", "b", "c", "d", "e"};
    co_await words.insert_all(amulet::with(amulet::OnPe{2}), names);
    auto found = co_await agents.reduce<&Agent::words_at_home>(amulet::op::concat, Members(words));
    std::ranges::sort(found);
    CHECK(found == names);
  });
}

TEST_CASE("local delivery reaches those that are here, and counts those that have moved") {
  if (test::under_mpirun()) return;
  test::succeed(test::simulated(3, 0), []() -> Task<> {
    const auto points = Array<Point>::create({3, 4});
    const auto agents = amulet::Group<Agent>::create();
    const Members mine = co_await [&]() -> Task<Members> {
      co_await points.ready();
      co_return Members(points).home_share(0);
    }();
    const auto indices = mine.indices<amulet::Index<2>>();
    co_await points[indices[0]].call<&Point::go>(1);
    co_await amulet::quiescence();
    CHECK(mine.deliver_local<&Point::borrow>(std::vector{10}) == 1);
    CHECK(co_await agents.reduce<&Agent::hand_out>(amulet::op::sum, ArrayInfo({}, points)) == 0);
    CHECK_THROWS_AS(mine.deliver_local<&Word::go>(0), amulet::Error);
    co_await amulet::quiescence();
    for (const auto& index : points.section({0, 0}, {3, 4}, {1, 1}).indices()) {
      const bool stayed = index != indices[0] && std::ranges::count(indices, index) == 1;
      CHECK(co_await points[index].call<&Point::count>() == (stayed ? 11 : 1));
    }
  });
}

Task<> described_exchange() {
  namespace op = amulet::op;
  using amulet::comlib::EachToMany;
  const auto points = Array<Point>::create({2, 3});
  const auto words = Array<Word>::create_empty();
  const auto agents = amulet::Group<Agent>::create().via("x", amulet::comlib::Direct{});
  const std::vector<std::string> names{"a", "b", "c", "d", "e"};
  co_await words.insert_all(names);
  co_await points.ready();

  // Most PEs of a large job have no share of either side.
  const auto corners = points.section({{0, 0}, {1, 2}});
  int marks = 0;
  const auto exchange = [&](const auto& senders, const Members& destinations, int count) -> Task<> {
    amulet::Promise<> done;
    senders.template broadcast<&Point::mark_all>(
        words.via("x", EachToMany{.sources = senders,
                                  .destinations = destinations,
                                  .on_finish = done.callback()}),
        names);
    co_await done.future();
    marks += count;
    CHECK(co_await words.reduce<&Word::counts>(op::concat) == std::vector(names.size(), marks));
  };
  co_await exchange(points, words.section(names), 6);
  co_await exchange(corners, Members(), 2);

  const ArrayInfo info(corners, words.section(names));
  CHECK(co_await agents.reduce<&Agent::repacked>(op::concat, info) ==
        std::vector(amulet::num_pes(), amulet::pack(info)));
  CHECK(co_await agents.reduce<&Agent::share_size>(op::sum, ArrayInfo(corners, {})) == 2);
  CHECK(co_await agents.reduce<&Agent::share_size>(op::sum, ArrayInfo(points, {})) == 6);
  auto found = co_await agents.reduce<&Agent::words_at_home>(op::concat, Members(words));
  std::ranges::sort(found);
  CHECK(found == names);
  CHECK_THROWS_AS(info.home_share(amulet::num_pes()), amulet::Error);
  CHECK_THROWS_AS(agents.section({amulet::num_pes()}), amulet::Error);
}

TEST_CASE("whole, listed and one-sided descriptors of any index type work under every strategy") {
  test::under_every_strategy(described_exchange);
}

/// Follows every path, and checks each hop against the stages' targets and senders.
void check_router(Router router, const amulet::Topology& topology, const std::vector<int>& pes) {
  std::map<int, RoutingTable> tables;
  for (const int pe : pes) tables.try_emplace(pe, router, topology, pe, pes);
  std::set<std::tuple<int, int, int>> links;
  std::map<std::pair<int, int>, int> senders;
  for (const auto& [pe, table] : tables) {
    for (int stage = 0; stage < table.stages(); ++stage) {
      for (const int target : table.targets(stage)) {
        links.emplace(pe, target, stage);
        ++senders[{target, stage}];
      }
    }
  }
  std::set<std::pair<int, int>> between_hosts;
  for (const auto& [from, table] : tables) {
    for (int stage = 0; stage < table.stages(); ++stage) {
      REQUIRE(table.senders(stage) == senders[{from, stage}]);
    }
    for (const int to : pes) {
      for (int at = from, stage = -1; at != to;) {
        const RoutingTable::Hop hop = tables.at(at).next(to);
        REQUIRE((hop.stage > stage && links.contains({at, hop.pe, hop.stage})));
        if (topology.host_of(at) != topology.host_of(hop.pe)) between_hosts.emplace(at, hop.pe);
        at = hop.pe;
        stage = hop.stage;
      }
    }
  }
  const int hosts = topology.num_hosts();
  if (router == Router::node) CHECK(std::ssize(between_hosts) <= hosts * (hosts - 1));
}

TEST_CASE("every router joins every pair of PEs in rising stages, for any count") {
  if (test::under_mpirun()) return;
  for (const int count : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 16, 17, 19, 26, 28, 33, 61}) {
    std::vector<int> hosts(count);
    for (int pe = 0; pe < count; ++pe) hosts[pe] = pe % 5;
    const amulet::Topology topology(1, hosts, std::vector<int>(count));
    std::vector<int> pes(count);
    std::iota(pes.begin(), pes.end(), 0);
    for (int pass = 0; pass < 2; ++pass) {
      for (std::size_t router = 0; router < amulet::comlib::router_names().size(); ++router) {
        INFO(count, " PEs, ", amulet::comlib::router_names()[router], ", pass ", pass);
        check_router(static_cast<Router>(router), topology, pes);
      }
      std::erase_if(pes, [](int pe) { return pe % 5 == 1 || pe % 3 == 2; });
    }
  }
}

}  // namespace descriptors_test
