// From a key to a PE, and from a header to an object.
#include "amulet/runtime/objects/collections.hpp"
#include "tests/runtime/api/checks.hpp"

namespace lookup {
namespace {

using namespace amulet;
using namespace test;

struct Rover : Element<Rover> {
  void pup(auto& /*p*/) {}
  void go_to(int pe) { migrate(pe); }
  int where() const { return my_pe(); }
};

TEST_CASE("one moved element leaves the others to the map's formula" *
          doctest::test_suite("alone")) {
  succeed(simulated(4, 0), []() -> Task<> {
    const auto rovers = Array<Rover>::create(400);
    for (const int pe : {2, 3, 0, 1}) {
      co_await rovers[7].call<&Rover::go_to>(pe);
      co_await quiescence();
      const std::uint64_t id = detail::ProxyAccess::identity_of(rovers).id;
      detail::Locations& locations = *detail::this_pe().collections->find(id)->locations;
      for (int i = 0; i < 400; ++i) {
        CHECK(locations.directory.is_at_home(i) == (i != 7));
        CHECK(locations.where(detail::Key(i)) == (i == 7 ? pe : i / 100));
      }
    }
  });
}

TEST_CASE("the formula of a block map is exact up to the largest extent" *
          doctest::test_suite("alone")) {
  for (const int extent : {1, 2, 7, 1000, 99'991, INT32_MAX}) {
    for (const int pes : {1, 3, 7, 100'000, 1 << 23}) {
      const auto placement = detail::make_placement({}, detail::Shape({&extent, 1}), pes);
      const std::uint64_t used = std::min(extent, pes);
      for (const std::uint64_t pe : {std::uint64_t{1}, used / 3, used / 2, used - 1, used}) {
        const std::uint64_t first = ((pe * extent) + used - 1) / used;
        for (const std::uint64_t key : {first - 1, first}) {
          if (key >= static_cast<std::uint64_t>(extent)) continue;
          CHECK(placement->formula.home_of(key) == placement->home_of(detail::Key(key)));
        }
      }
    }
  }
}

TEST_CASE("the formula of a strided map is exact up to its limit" * doctest::test_suite("alone")) {
  for (const auto& [stride, pes] :
       {std::pair{1, 1}, {1, 3}, {4, 4}, {3, 21}, {1, 99'991}, {8, 8'000'008}}) {
    const auto placement = detail::make_strided_placement(stride, pes);
    for (const std::uint64_t start :
         {std::uint64_t{0}, std::uint64_t(pes), (UINT64_MAX / pes / 2) - 50}) {
      for (std::uint64_t key = start; key < start + 50; ++key) {
        CHECK(placement->formula.home_of(key) == placement->home_of(detail::Key(key)));
      }
    }
  }
}

using Pair = std::array<std::uint64_t, 2>;

struct Twin : Element<Twin, Pair> {
  void pup(auto& /*p*/) {}
  std::uint64_t first() const { return my_index()[0]; }
};

TEST_CASE("two packed keys with one code are told apart" * doctest::test_suite("alone")) {
  // The hash of two words depends only on the second xor the hash of the first.
  const auto colliding = [](std::uint64_t first) {
    return Pair{first, detail::mix((0x2d358dccaa6c78a5 + 16) ^ first, 0x9e3779b97f4a7c15) ^ 5};
  };
  REQUIRE(detail::Key::of_packed(colliding(1)).code() ==
          detail::Key::of_packed(colliding(2)).code());
  everywhere(
      [=]() -> Task<> {
        const auto twins = Array<Twin>::create_empty();
        for (std::uint64_t i = 1; i <= 6; ++i) co_await twins.insert(colliding(i));
        co_await twins[colliding(2)].destroy();
        for (const std::uint64_t i : {1, 6, 3, 5, 4, 1}) {
          CHECK(co_await twins[colliding(i)].call<&Twin::first>() == i);
        }
      },
      8);
}

TEST_CASE("an alias names its collection, or is 0 where the id does not fit" *
          doctest::test_suite("alone")) {
  succeed(simulated(5, 0), []() -> Task<> {
    const auto id_of = [](std::uint64_t creator, std::uint64_t serial) {
      return creator << 32 | serial;
    };
    for (const std::uint64_t id :
         {id_of(0, 1), id_of(0, 8'000'000), id_of(4, 1), id_of(1, 1 << 20)}) {
      const std::uint32_t alias = detail::alias_of(id, 5);
      CHECK((alias >> detail::Message::kIndexBits) == 0);
      CHECK(detail::collection_named_by({.index = alias}) == id);
    }
    for (const std::uint64_t id : {id_of(0, 9'000'000), id_of(1, 2'000'000), id_of(5, 1)}) {
      CHECK(detail::alias_of(id, 5) == 0);
    }
    CHECK(detail::alias_of(id_of(99'999, 80), 100'000) != 0);
    co_return;
  });
}

}  // namespace
}  // namespace lookup
