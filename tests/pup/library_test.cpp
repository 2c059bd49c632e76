// Tests the codecs of scalars and of the standard library's types.
#include <array>
#include <atomic>
#include <bit>
#include <bitset>
#include <deque>
#include <forward_list>
#include <limits>
#include <list>
#include <map>
#include <optional>
#include <queue>
#include <set>
#include <stack>
#include <unordered_map>
#include <unordered_set>

#include "tests/pup/properties.hpp"

namespace {

enum class Colour : std::uint8_t { red, green };
enum Level : std::int64_t { low, high };
enum class Switch : bool { off, on };

struct Direction {
  bool descending = false;
  bool operator()(int a, int b) const { return descending ? b < a : a < b; }
};

struct Modulo {
  int base = 1;
  std::size_t operator()(int x) const { return x % base; }
  bool operator()(int a, int b) const { return a % base == b % base; }
};

struct Ring {
  int value = 0;
  std::shared_ptr<Ring> next;
  std::weak_ptr<Ring> previous;
};

template <class Distribution>
void check_resumes(Distribution distribution) {
  std::mt19937 engine(1);
  distribution(engine);
  auto [copy, copied_engine] = round_trip(std::pair(distribution, engine));
  for (int i = 0; i < 5; ++i) CHECK(copy(copied_engine) == distribution(engine));
}

}  // namespace

TEST_CASE("scalars and enums keep their values") {
  check_types<bool, char, std::int16_t, unsigned, std::int64_t, __int128_t, char32_t, std::byte,
              float, double, long double, Colour, Level, Switch>();
}

TEST_CASE("special floating-point values keep their bits") {
  using Limits = std::numeric_limits<double>;
  for (const double x : {-0.0, Limits::infinity(), Limits::quiet_NaN(), Limits::denorm_min()}) {
    CHECK(std::bit_cast<std::uint64_t>(round_trip(x)) == std::bit_cast<std::uint64_t>(x));
  }
}

TEST_CASE("sequences keep their items") {
  check_types<std::string, std::u32string, std::vector<double>, std::vector<bool>,
              std::vector<std::string>, std::vector<std::monostate>, std::deque<bool>,
              std::list<int>, std::forward_list<std::string>, std::valarray<float>,
              std::valarray<bool>, std::array<int, 3>, std::array<std::string, 2>,
              std::array<int, 0>>();
}

TEST_CASE("sets, maps and adaptors keep their items") {
  check_types<std::set<std::string>, std::multiset<bool>, std::map<int, std::string>,
              std::multimap<bool, int>, std::unordered_set<int>, std::unordered_multiset<bool>,
              std::unordered_map<std::string, int>, std::unordered_multimap<bool, int>,
              std::stack<int>, std::queue<int>, std::priority_queue<int>>();
}

TEST_CASE("vocabulary types keep their values") {
  check_types<std::pair<char, double>, std::tuple<>, std::tuple<int, std::string, bool>,
              std::optional<std::string>, std::optional<std::optional<bool>>,
              std::variant<std::monostate, int, int, std::string>, std::bitset<70>,
              std::complex<double>, std::complex<long double>, std::chrono::milliseconds,
              std::chrono::system_clock::time_point, std::filesystem::path, std::mt19937,
              std::unique_ptr<std::string>, std::shared_ptr<const int>>();
}

TEST_CASE("atomics and calendar dates keep their values") {
  const std::atomic<long> counter = -77;
  std::atomic<long> copy = 0;
  properties::unpack_into(amulet::pack(counter), copy);
  CHECK(copy.load() == -77);
  const auto day = std::chrono::year(2024) / 2 / 29;
  CHECK(static_cast<bool>(round_trip(day) == day));
}

TEST_CASE("a random distribution goes on with the same numbers") {
  check_resumes(std::normal_distribution<double>(3, 0.1));  // It holds back every second number.
  check_resumes(std::uniform_int_distribution<int>(-5, 500));
  check_resumes(std::discrete_distribution<int>({1, 7, 2}));
}

TEST_CASE("a comparison or hash with state travels with its container") {
  auto ordered = round_trip(std::set<int, Direction>({1, 3}, Direction{true}));
  ordered.insert(2);
  CHECK(std::vector(ordered.begin(), ordered.end()) == std::vector{3, 2, 1});

  using Residues = std::unordered_set<int, Modulo, Modulo>;
  const auto residues = round_trip(Residues({1, 2}, 0, Modulo{10}, Modulo{10}));
  CHECK(residues.contains(12));
  CHECK(!residues.contains(13));

  std::priority_queue<int, std::vector<int>, Direction> queue(Direction{true});
  queue.push(5);
  queue = round_trip(queue);
  queue.push(4);
  CHECK(queue.top() == 4);
}

TEST_CASE("shared and weak pointers keep the shape of their graph") {
  const auto first = std::make_shared<Ring>(Ring{1});
  first->next = std::make_shared<Ring>(Ring{2, nullptr, first});
  const auto copy = round_trip(std::vector{first, first->next, first});
  CHECK(copy[0]->value == 1);
  CHECK(copy[1]->value == 2);
  CHECK(copy[0].get() != first.get());
  CHECK(copy[2].get() == copy[0].get());
  CHECK(copy[0]->next.get() == copy[1].get());
  CHECK(copy[1]->previous.lock().get() == copy[0].get());
  CHECK(copy[0]->previous.expired());
  CHECK(copy[0].use_count() == 2);
}

TEST_CASE("a block that lies unaligned in the input is unpacked") {
  check_types<std::pair<char, std::vector<double>>>();
}

TEST_CASE("the packed form stays as checkpoints hold it") {
  const auto numbers = [](const auto& x) {
    std::vector<int> result;
    for (const std::byte byte : amulet::pack(x)) result.push_back(static_cast<int>(byte));
    return result;
  };
  if constexpr (std::endian::native == std::endian::little) {
    CHECK(numbers(std::string("a")) == std::vector{1, 0, 0, 0, 0, 0, 0, 0, 97});
    CHECK(numbers(std::vector{true, false, true}) == std::vector{3, 0, 0, 0, 0, 0, 0, 0, 5});
    CHECK(numbers(std::pair<char, std::int16_t>(1, 2)) == std::vector{1, 2, 0});
    CHECK(numbers(std::optional<std::optional<bool>>(false)) == std::vector{1, 1, 0});
    CHECK(numbers(std::variant<std::monostate, char>('a')) == std::vector{1, 0, 97});
  }
}
