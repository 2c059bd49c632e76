// Tests the errors for faulty pups and damaged input.
#include <deque>
#include <forward_list>
#include <map>
#include <set>
#include <unordered_map>

#include "tests/pup/properties.hpp"

namespace {

/// Packs `step` more bytes each time.
struct Unsteady {
  void pup(auto& p) {
    char bytes[8] = {};
    p.raw(bytes, count);
    count += step;
  }
  int step = 0;
  int count = 4;
};

struct Order {
  int id;
  Unsteady part;
};

struct Forgetful {
  void pup(auto& p) {
    if (!p.unpacking()) p | value;
  }
  int value = 0;
};

struct Link {
  std::unique_ptr<Link> next;
};

struct Animal {
  virtual ~Animal() = default;
  void pup(auto& /*p*/) {}
};
struct Cat : Animal {};

template <class T>
std::string error_reading(const auto& value) {
  return error_of([&] { amulet::unpack<T>(amulet::pack(value)); });
}

template <class... T>
void check_lengths_refused() {
  for (const std::uint64_t length : {1000ULL, 1ULL << 33, 1ULL << 61, 1ULL << 63, ~0ULL}) {
    const std::pair input(length, 0.0);
    for (const std::string& error : {error_reading<T>(input)...}) {
      CHECK_MESSAGE(
          error.ends_with("a length of " + std::to_string(length) + ", with 8 bytes left"), error);
    }
  }
}

}  // namespace

TEST_CASE("a pup that packs more or less than it sized is named") {
  CHECK(error_of([] {
          amulet::pack(Order{1, {.step = 1}});
        }).starts_with("cannot pack Unsteady in Order: it packs more than it sized"));
  CHECK(error_of([] {
          amulet::pack(Unsteady{.step = -3});
        }).starts_with("cannot pack Unsteady: it packs 3 bytes less than it sized"));
}

TEST_CASE("a pup that unpacks less than it packed is named") {
  CHECK(error_reading<Forgetful>(Forgetful{}).starts_with("cannot unpack Forgetful: 4 bytes left"));
}

TEST_CASE("short input names the innermost type with a pup") {
  CHECK(error_reading<Order>(std::pair(1, 'x')) ==
        "cannot unpack Unsteady in Order: the input is too short: the next field takes 4 bytes, "
        "with 1 byte left");
}

TEST_CASE("a length that the input cannot hold is refused before anything is allocated") {
  check_lengths_refused<std::string, std::vector<double>, std::vector<bool>,
                        std::vector<std::string>, std::vector<std::monostate>, std::deque<bool>,
                        std::forward_list<std::string>, std::valarray<bool>,
                        std::map<int, std::string>, std::unordered_map<std::string, int>>();
}

TEST_CASE("bytes that no value packs to are refused") {
  CHECK(error_reading<bool>('\2').ends_with("a bool is neither 0 nor 1"));
  CHECK(error_reading<std::variant<int, char>>(std::uint16_t{2}).ends_with("no such alternative"));
  CHECK(error_reading<std::set<std::string>>(std::vector<std::string>{"a", "a"})
            .ends_with("a key comes twice"));
  CHECK(error_reading<std::shared_ptr<int>>(std::uint64_t{2}).ends_with("no such object"));
  CHECK(error_reading<std::pair<std::shared_ptr<int>, std::shared_ptr<char>>>(
            std::tuple(std::uint64_t{1}, 0, std::uint64_t{1}))
            .ends_with("no such object"));
  CHECK(error_reading<std::normal_distribution<double>>(std::string("text"))
            .ends_with("no random distribution"));
}

TEST_CASE("endless nesting is refused before the stack overflows") {
  const Bytes endless(1'000'000, std::byte{1});
  CHECK(error_of([&] {
          amulet::unpack<Link>(endless);
        }).starts_with("cannot unpack Link: it is nested more than 8192 levels deep"));
  Link chain;
  Link* last = &chain;
  for (int i = 0; i < 4096; ++i) last = (last->next = std::make_unique<Link>()).get();
  CHECK(error_of([&] { amulet::pack(chain); }).starts_with("cannot pack Link: it is nested"));
  CHECK(amulet::pack(*chain.next).size() == 4096);
}

TEST_CASE("a derived object behind a pointer to its base is not sliced") {
  const std::unique_ptr<Animal> owned = std::make_unique<Cat>();
  const std::shared_ptr<Animal> shared = std::make_shared<Cat>();
  const doctest::Contains sliced("a pointer to Animal holds a Cat");
  CHECK_THROWS_WITH_AS(amulet::pack(owned), sliced, amulet::Error);
  CHECK_THROWS_WITH_AS(amulet::pack(shared), sliced, amulet::Error);
}
