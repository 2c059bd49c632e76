// Tests users' types: aggregates, member and free pups, versions, and what cannot be packed.
#include <any>
#include <forward_list>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>

#include "tests/pup/properties.hpp"

namespace theirs {

class Celsius {
 public:
  double& degrees() { return degrees_; }
  auto fields() { return std::tie(degrees_); }

 private:
  double degrees_ = 0;
};
void pup(auto& p, Celsius& x) { p | x.degrees(); }

template <class T>
struct Box {
  T inside{};
  void* cache = nullptr;
  auto fields() { return std::tie(inside); }
};
template <class P, class T>
void pup(P& p, Box<T>& x) {
  p | x.inside;
}

struct Warmer : Celsius {
  int by = 0;
};

}  // namespace theirs

namespace {

struct Point {
  float x, y;
  auto fields() { return std::tie(x, y); }
};

struct Padded {
  char tag;
  double value;
  auto fields() { return std::tie(tag, value); }
};

struct WithArrays {
  int grid[2][3];
  std::string names[2];
  Padded last[1];
  auto fields() { return std::tie(grid, names, last); }
};

class Account {
 public:
  void pup(auto& p) {
    p | owner_ | cents_;
    if (p.unpacking()) unpacked = true;
  }
  auto fields() { return std::tie(owner_, cents_); }
  bool unpacked = false;

 private:
  std::string owner_;
  long cents_ = 0;
};

struct Savings : Account {
  void pup(auto& p) {
    Account::pup(p);
    p | rate;
  }
  auto fields() { return std::tuple_cat(Account::fields(), std::tie(rate)); }
  double rate = 0;
};

struct Nested {
  std::optional<int> first;
  Point point;
  std::monostate nothing;
  Account account;
  theirs::Celsius warmth;
  std::vector<Point> path = {{1, 2}};
  std::unique_ptr<Padded> owned;
  auto fields() { return std::tie(first, point, account, warmth, path, owned); }
};

struct Tree {
  int label;
  std::vector<Tree> children;
  auto fields() { return std::tie(label, children); }
};

/// Its bytes would do for a copy, but its pup leaves some out.
struct Cached {
  int value, cache;
  void pup(auto& p) { p | value; }
};
struct HoldsCached {
  Cached items[2];
};

struct Explicit {
  explicit Explicit(int start = 0) : value(start) {}
  void pup(auto& p) { p | value; }
  int value;
};
struct HoldsExplicit {
  int before;
  Explicit middle;
  std::string after;
};

struct Widest {
  char a0, a1, a2, a3, a4, a5, a6, a7, b0, b1, b2, b3, b4, b5, b6, b7, c0, c1, c2, c3, c4, c5, c6,
      c7, d0, d1, d2, d3, d4, d5, d6, d7, e0, e1, e2, e3, e4, e5, e6, e7, f0, f1, f2, f3, f4, f5,
      f6, f7, g0, g1, g2, g3, g4, g5, g6, g7, h0, h1, h2, h3, h4, h5, h6;
  std::string last;
  bool operator==(const Widest&) const = default;
};

class Secret {
 public:
  explicit Secret(int value) : value_(value) {}
  auto operator<=>(const Secret&) const = default;

 private:
  friend amulet::Access;
  Secret() = default;
  void pup(auto& p) { p | value_; }
  int value_ = 0;
};

template <unsigned Version>
struct Record {
  void pup(auto& p) {
    seen = p.version(Version);
    p | id;
    if (seen >= 2) p | note;
  }
  int id = 0;
  std::string note = "none";
  unsigned seen = 0;
};

struct HoldsPointer {
  int count;
  const char* text;
};
struct HoldsReference {
  int& target;
};
struct HoldsConstant {
  const int fixed;
};
struct OnlyInherits : Account {
  int more = 0;
};
struct NoDefault {
  explicit NoDefault(int /*unused*/) {}
  void pup(auto& /*p*/) {}
};
struct ForgotAccess {
  int value;

 private:
  void pup(auto& p) { p | value; }
};
struct LikeAVector : std::vector<int> {
  int more = 0;
};

using amulet::detail::Verdict;
template <Verdict Expected, class... T>
constexpr bool judged = ((amulet::detail::verdict<T> == Expected) && ...);

static_assert(judged<Verdict::pointer, int*, HoldsPointer, std::vector<HoldsPointer>,
                     std::string_view, std::span<int>, std::reference_wrapper<int>>);
static_assert(
    judged<Verdict::inherits_pup, OnlyInherits, theirs::Warmer, std::optional<OnlyInherits>>);
static_assert(judged<Verdict::unpuppable, std::mutex, std::any, std::function<void()>,
                     std::unique_ptr<int[]>, std::shared_ptr<void>, HoldsConstant, HoldsReference,
                     ForgotAccess, std::vector<NoDefault>, LikeAVector>);
static_assert(amulet::detail::is_flat<Point[4]> && !amulet::detail::is_flat<Padded>);

}  // namespace

TEST_CASE("aggregates need no code") {
  check_types<Point, Padded, WithArrays, Nested, Tree>();
  const Widest widest{.a0 = 1, .d4 = 2, .h6 = 3, .last = "end"};
  CHECK(round_trip(widest) == widest);
}

TEST_CASE("an aggregate may hold a class whose default constructor is explicit") {
  const auto copy = round_trip(std::optional(HoldsExplicit{1, Explicit(2), "three"}));
  CHECK(copy->before == 1);
  CHECK(copy->middle.value == 2);
  CHECK(copy->after == "three");
}

TEST_CASE("padding is not packed") { CHECK(amulet::packed_size(Padded{}) == 9); }

TEST_CASE("member and free pups are used") {
  check_types<Account, Savings, theirs::Celsius, theirs::Box<std::string>>();
}

TEST_CASE("a pup is called even where a copy of the bytes would do") {
  const auto copy = round_trip(std::vector{HoldsCached{{{1, 2}, {3, 4}}}});
  CHECK(copy[0].items[1].value == 3);
  CHECK(copy[0].items[1].cache == 0);
}

TEST_CASE("a pup can tell when it unpacks") {
  const Account account;
  CHECK(round_trip(account).unpacked);
  CHECK(!account.unpacked);
}

TEST_CASE("a friend of Access may hide its pup and default constructor") {
  const Secret x(7);
  const std::tuple all(std::vector{x}, std::forward_list{x},
                       std::map<Secret, Secret>{{x, Secret(8)}}, std::optional(x),
                       std::variant<int, Secret>(x));
  CHECK(round_trip(x) == x);
  CHECK(round_trip(all) == all);
  CHECK(*round_trip(std::make_unique<Secret>(x)) == x);
  CHECK(*round_trip(std::make_shared<Secret>(x)) == x);
}

TEST_CASE("a pup reads its older versions and refuses newer ones") {
  const auto upgraded = amulet::unpack<Record<2>>(amulet::pack(Record<1>{5, "dropped"}));
  CHECK(upgraded.seen == 1);
  CHECK(upgraded.id == 5);
  CHECK(upgraded.note == "none");
  CHECK(round_trip(Record<2>{5, "kept"}).note == "kept");
  CHECK(error_of([] { amulet::unpack<Record<1>>(amulet::pack(Record<2>{})); }) ==
        "cannot unpack Record<1u>: it was packed as version 2, and this program knows versions up "
        "to 1");
}
