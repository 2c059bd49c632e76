// How arguments convert, and how often they are copied on their way.
#include <atomic>
#include <map>
#include <memory>

#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;

/// Knows how many copies lie between it and the value that was unpacked.
struct Counted {
  Counted() = default;
  Counted(const Counted& other) : copies(other.copies + 1), unpacking(other.unpacking) {}
  Counted(Counted&&) = default;
  void pup(auto& p) {
    static std::atomic<int> unpacked{0};
    p | payload;
    if (p.unpacking()) unpacking = ++unpacked;
  }

  std::string payload = "not trivial";
  int copies = 0;
  int unpacking = 0;
};

struct Sighting {
  int pe;
  int copies;
  int unpacking;
  std::uintptr_t address;
};
using Sightings = std::vector<Sighting>;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

struct Metres {
  Metres() = default;
  Metres(int whole) : value(whole) {}
  void pup(auto& p) { p | value; }
  double value = 0;
};

struct Taker : Element<Taker> {
  Sightings borrow(const Counted& value) const {
    return {{my_pe(), value.copies, value.unpacking, address_of(&value)}};
  }
  Sightings own(Counted value) const { return borrow(value); }
  Sightings view(std::span<const int> values) const {
    CHECK(std::ranges::equal(values, count_to(static_cast<int>(values.size()))));
    return {{my_pe(), 0, 0, address_of(values.data())}};
  }
  Task<Sightings> view_later(std::span<const int> values, std::string_view word,
                             const Counted& value) const {
    co_await quiescence();
    CHECK(word == "still here");
    CHECK(value.payload == "not trivial");
    co_return view(values);
  }
  Ints keep(Ints values, std::uintptr_t address) const {
    CHECK(address_of(values.data()) == address);
    return values;
  }
  int unbox(std::unique_ptr<int> box) const { return *box; }
  int steal(Ints&& values) const { return Ints(std::move(values)).back(); }

  Ints numbers(const Ints& values) const { return values; }
  Words words(std::span<const std::string> values) const { return {values.begin(), values.end()}; }
  std::string text(std::string_view left, std::string right) const {
    return std::string(left) + right;
  }
  double mixed(char tiny, std::span<const double> reals, std::int64_t wide, Metres length) const {
    CHECK(address_of(reals.data()) % alignof(double) == 0);
    return tiny + reals.back() + static_cast<double>(wide) + length.value;
  }
  std::string joined(std::string_view left, char between, std::string_view right, char last) const {
    return std::string(left) + between + std::string(right) + last;
  }
  int quietly() const noexcept { return my_index(); }
  const std::string& by_reference() const { return name; }

  std::string name = "taker";
};

std::map<int, Sightings> by_pe(const Sightings& all) {
  std::map<int, Sightings> grouped;
  for (const Sighting& each : all) grouped[each.pe].push_back(each);
  return grouped;
}

void check_one_copy_a_pe(const Sightings& all, std::size_t count) {
  CHECK(all.size() == count);
  for (const auto& [pe, local] : by_pe(all)) {
    for (const Sighting& each : local) {
      CHECK(each.copies == 0);
      CHECK(each.address == local.front().address);
      CHECK(each.unpacking == local.front().unpacking);
    }
  }
}

void check_all_but_one_copied(const Sightings& all, std::size_t count) {
  CHECK(all.size() == count);
  for (const auto& [pe, local] : by_pe(all)) {
    CHECK(std::ranges::count(local, 0, &Sighting::copies) == 1);
    CHECK(std::ranges::count(local, 1, &Sighting::copies) == local.size() - 1);
    CHECK(std::ranges::count(local, local[0].unpacking, &Sighting::unpacking) == local.size());
  }
}

TEST_CASE("borrowers on a PE see one copy, and n owners cost n - 1 copies") {
  everywhere([]() -> Task<> {
    const auto takers = Array<Taker>::create(30);
    const Section<Taker> even = takers.section(0, 30, 2);
    co_await takers.ready();
    const Counted value;
    check_one_copy_a_pe(co_await takers.reduce<&Taker::borrow>(op::concat, value), 30);
    check_one_copy_a_pe(co_await even.reduce<&Taker::borrow>(op::concat, value), 15);
    check_all_but_one_copied(co_await takers.reduce<&Taker::own>(op::concat, value), 30);
    check_all_but_one_copied(co_await even.reduce<&Taker::own>(op::concat, value), 15);
    check_one_copy_a_pe(co_await takers[29].call<&Taker::own>(value), 1);
    for (const int size : {3, 30'000}) {
      check_one_copy_a_pe(co_await takers.reduce<&Taker::view>(op::concat, count_to(size)), 30);
    }
  });
}

TEST_CASE("what a coroutine borrows lasts until its frame ends") {
  everywhere([]() -> Task<> {
    const auto takers = Array<Taker>::create(7);
    co_await takers.ready();
    for (const int size : {3, 30'000}) {
      auto all =
          takers.reduce<&Taker::view_later>(op::concat, count_to(size), "still here", Counted());
      auto one = takers[6].call<&Taker::view_later>(count_to(size), "still here", Counted());
      for (int i = 0; i < 100; ++i)
        takers[i % 7].send<&Taker::numbers>(Ints(std::min(size, 500), -1));
      check_one_copy_a_pe(co_await all, 7);
      co_await one;
    }
  });
}

TEST_CASE("a large buffer that is moved keeps its address, to another thread and back" *
          doctest::test_suite("alone")) {
  succeed({{"+p2"}}, []() -> Task<> {
    const auto takers = Array<Taker>::create(2);
    for (const int target : {1, 0, 1}) {
      for (const int priority : {0, 2}) {
        Ints values = count_to(100'000);
        const std::uintptr_t address = address_of(values.data());
        const Proxy<Taker> taker = takers[target].with(Priority{priority});
        values = co_await taker.call<&Taker::keep>(std::move(values), address);
        CHECK(address_of(values.data()) == address);
        CHECK((co_await taker.call<&Taker::view>(std::move(values)))[0].address == address);
      }
    }
  });
}

TEST_CASE("arguments convert to the parameters' types, and any contiguous range feeds a vector") {
  everywhere(
      []() -> Task<> {
        const auto takers = Array<Taker>::create(4);
        const Proxy<Taker> taker = takers[3];
        const Ints expected{0, 1, 2};
        const int plain[] = {0, 1, 2};
        std::array fixed{0, 1, 2};
        CHECK(co_await taker.call<&Taker::numbers>(plain) == expected);
        CHECK(co_await taker.call<&Taker::numbers>(fixed) == expected);
        CHECK(co_await taker.call<&Taker::numbers>(std::span(fixed)) == expected);
        CHECK(co_await taker.call<&Taker::numbers>(std::span(expected).first(3)) == expected);
        CHECK((co_await taker.call<&Taker::numbers>(std::span<const int>())).empty());
        co_await taker.call<&Taker::view>(plain);
        const std::array<std::string, 2> pair{"a", ""};
        const Words expected_words{"a", ""};
        CHECK(co_await taker.call<&Taker::words>(pair) == expected_words);
        const char* pointer = "ab";
        CHECK(co_await taker.call<&Taker::text>(pointer, "cd") == "abcd");
        CHECK(co_await taker.call<&Taker::text>(std::string("a"), std::string_view("b")) == "ab");
        CHECK(co_await taker.call<&Taker::mixed>(1, std::vector{0.5}, short{-20}, 300) == 281.5);
        CHECK(co_await taker.call<&Taker::steal>(expected) == 2);
        CHECK(co_await takers.reduce<&Taker::steal>(op::sum, expected) == 8);
        CHECK(co_await taker.call<&Taker::unbox>(std::make_unique<int>(5)) == 5);
        CHECK(co_await takers.reduce<&Taker::unbox>(op::sum, std::make_unique<int>(5)) == 20);
        CHECK(co_await taker.call<&Taker::quietly>() == 3);
        CHECK(co_await taker.call<&Taker::by_reference>() == "taker");
      },
      4);
}

TEST_CASE("long arguments of any length and offset arrive whole, as do those after them") {
  everywhere(
      []() -> Task<> {
        const auto takers = Array<Taker>::create(2);
        std::string text(50'000, ' ');
        for (std::size_t i = 0; i < text.size(); ++i) text[i] = static_cast<char>(i % 251);
        for (std::size_t extra = 0; extra < 70; extra += 3) {
          const std::string left = text.substr(1, detail::kLongCopy - 1 + extra);
          const std::string right = text.substr(extra, 20'000 + extra / 2);
          const std::string whole = fmt::format("{}+{}.", left, right);
          const std::string one = co_await takers[1].call<&Taker::joined>(left, '+', right, '.');
          const std::string both =
              co_await takers.reduce<&Taker::joined>(op::concat, left, '+', right, '.');
          CHECK(bool{one == whole});
          CHECK(bool{both == whole + whole});
        }
      },
      2);
}

TEST_CASE("an argument is packed when it is sent, so the sender may change it at once") {
  everywhere(
      []() -> Task<> {
        const auto takers = Array<Taker>::create(4);
        for (const int size : {3, 30'000}) {
          Ints values = count_to(size);
          auto seen =
              when_all(takers[0].call<&Taker::view>(values), takers.call<&Taker::view>(values),
                       takers[3].call<&Taker::view>(std::span(values)));
          std::ranges::fill(values, -1);
          co_await seen;
        }
      },
      4);
}

}  // namespace
