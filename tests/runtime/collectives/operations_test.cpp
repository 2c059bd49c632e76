// What each operation of a reduction computes.
#include <cmath>
#include <complex>
#include <limits>
#include <random>
#include <tuple>

#include "tests/runtime/collectives/probe.hpp"

namespace probes {
namespace {

class Picker : public Element<Picker> {
 public:
  template <class V>
  V pick(const std::vector<V>& values) const {
    return values[my_index()];
  }
};

/// Each value comes from an element of its own.
template <class V, class Op>
Future<V> fold(const Op& op, const std::vector<V>& values) {
  const auto pickers = Array<Picker>::create(with(Map{map::hash}), static_cast<int>(values.size()));
  return pickers.reduce<&Picker::pick<V>>(op, values);
}

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

TEST_CASE("each built-in operation combines its values, and has its identity") {
  everywhere(
      []() -> Task<> {
        const Ints some{14, -3, 7, 6};
        CHECK(co_await fold(op::sum, some) == 24);
        CHECK(co_await fold(op::product, some) == -1764);
        CHECK(co_await fold(op::min, some) == -3);
        CHECK(co_await fold(op::max, some) == 14);
        CHECK(co_await fold(op::bit_and, some) == 4);
        CHECK(co_await fold<int>(op::bit_or, {1, 3, 8}) == 11);
        CHECK(co_await fold<int>(op::bit_xor, {1, 3, 8}) == 10);
        CHECK(co_await fold<bool>(op::logical_and, {true, true, true}));
        CHECK(!co_await fold<bool>(op::logical_and, {true, false, true}));
        CHECK(co_await fold<bool>(op::logical_or, {false, true, false}));
        CHECK(!co_await fold<bool>(op::logical_or, {false, false, false}));
        std::string letters = co_await fold<std::string>(op::concat, {"a", "", "bc", "d"});
        std::sort(letters.begin(), letters.end());
        CHECK(letters == "abcd");
        CHECK(std::isnan(co_await fold<double>(op::min, {1, kNan, -kInfinity})));
        CHECK(std::isnan(co_await fold<double>(op::min, {kNan, 1, 2})));

        CHECK(co_await fold<int>(op::sum, {}) == 0);
        CHECK(co_await fold<int>(op::product, {}) == 1);
        CHECK(co_await fold<int>(op::bit_and, {}) == -1);
        CHECK(co_await fold<int>(op::bit_or, {}) == 0);
        CHECK(co_await fold<int>(op::bit_xor, {}) == 0);
        CHECK(co_await fold<bool>(op::logical_and, {}));
        CHECK(!co_await fold<bool>(op::logical_or, {}));
        CHECK((co_await fold<std::string>(op::concat, {})).empty());
        CHECK(co_await fold<double>(op::exact_sum, {}) == 0);
        CHECK(says(co_await error_of(fold<int>(op::max, {})), "no identity"));
      },
      7);
}

struct Tally {
  int count = 0;
  std::vector<std::pair<int, double>> bins;
  std::tuple<std::array<short, 2>, float> rest;

  bool operator==(const Tally&) const = default;
};

struct Nearest {
  double distance = 0;
  int index = 0;

  auto operator<=>(const Nearest&) const = default;
};

TEST_CASE("operations reach into vectors, tuples and aggregates") {
  everywhere(
      []() -> Task<> {
        const std::vector<Tally> tallies{{1, {{2, 0.5}, {9, 1}}, {{1, 8}, 0.25F}},
                                         {4, {{3, 0.25}, {1, 2}}, {{2, 3}, 4.0F}}};
        const Tally total{5, {{5, 0.75}, {10, 3}}, {{3, 11}, 4.25F}};
        CHECK(co_await fold(op::sum, tallies) == total);
        CHECK(co_await fold(op::exact_sum, tallies) == total);
        const Tally first_tally{4, {{3, 0.5}, {9, 2}}, {{2, 8}, 4.0F}};
        CHECK(co_await fold(op::max, tallies) == first_tally);
        const Tally second_tally{1, {}, {{1, 1}, 1.0F}};
        CHECK(co_await fold<Tally>(op::product, {}) == second_tally);
        CHECK(says(co_await error_of(fold<Tally>(op::max, {})), "no identity"));
        const std::vector<Tally> ragged{total, Tally{}};
        CHECK(says(co_await error_of(fold(op::sum, ragged)), "a sequence of"));
        using Bits = std::vector<bool>;
        const std::vector<Bits> rows{{true, false, false}, {false, false, true}};
        CHECK(co_await fold(op::logical_or, rows) == Bits{true, false, true});
        // These have operators of their own, and so are taken whole.
        CHECK(co_await fold<Nearest>(op::min, {{2, 0}, {1, 9}, {3, 1}}) == Nearest{1, 9});
        using Complex = std::complex<double>;
        CHECK(co_await fold<Complex>(op::product, {{0, 1}, {1, 2}}) == Complex{-2, 1});
      },
      7);
}

struct ProductModulo {
  int modulus = 0;

  int operator()(int a, int b) const { return a * b % modulus; }
  static int identity() { return 1; }
};

struct LongestInPlace {
  void operator()(std::string& into, std::string&& from) const {
    if (from.size() == into.size()) throw Error("a draw");
    if (from.size() > into.size()) into = std::move(from);
  }
};

TEST_CASE("a user's operation may have state and an identity, work in place, or throw") {
  everywhere(
      []() -> Task<> {
        CHECK(co_await fold<int>(ProductModulo{11}, {2, 3, 4, 5}) == 10);
        CHECK(co_await fold<int>(ProductModulo{11}, {}) == 1);
        const std::vector<Ints> pairs{{2, 3}, {4, 4}};
        CHECK(co_await fold(ProductModulo{7}, pairs) == Ints{1, 5});
        CHECK(co_await fold<std::string>(LongestInPlace{}, {"ab", "abc", "a"}) == "abc");
        CHECK(says(co_await error_of(fold<std::string>(LongestInPlace{}, {})), "no identity"));
        CHECK(says(co_await error_of(fold<std::string>(LongestInPlace{}, {"a", "b"})), "a draw"));
      },
      7);
}

TEST_CASE("exact_sum rounds once: cancellation, ties, subnormals and infinities") {
  everywhere(
      []() -> Task<> {
        constexpr double kMost = std::numeric_limits<double>::max();
        constexpr double kLeast = std::numeric_limits<double>::denorm_min();
        const std::vector<std::pair<std::vector<double>, double>> cases{
            {{1e308, 1, -1e308}, 1},
            {{kMost, kLeast, -kMost}, kLeast},
            {{0.1, -0.1}, 0},
            {{1, 0x1p-53}, 1},
            {{1 + 0x1p-52, 0x1p-53}, 1 + 0x1p-51},
            {{1, 0x1p-53, kLeast}, 1 + 0x1p-52},
            {{1 + 0x1p-52, 0x1p-53, -kLeast}, 1 + 0x1p-52},
            {{1, -0x1p-54}, 1},
            {{1, -0x1p-54, -kLeast}, 1 - 0x1p-53},
            {{kLeast, kLeast, kLeast}, 3 * kLeast},
            {{0x1p-1022, -kLeast}, 0x0.fffffffffffffp-1022},
            {{kMost, kMost, -kMost}, kMost},
            {{kMost, 0x1p969}, kMost},
            {{kMost, 0x1p970}, kInfinity},
            {{kInfinity, -kMost, -kMost}, kInfinity}};
        for (auto [values, sum] : cases) {
          CHECK(co_await fold(op::exact_sum, values) == sum);
          for (double& value : values) value = -value;
          CHECK(co_await fold(op::exact_sum, values) == -sum);
        }
        CHECK(std::isnan(co_await fold<double>(op::exact_sum, {kInfinity, 1, -kInfinity})));
        CHECK(std::isnan(co_await fold<double>(op::exact_sum, {1, kNan})));
        // By way of the nearest double, these would be ties.
        CHECK(co_await fold<float>(op::exact_sum, {1, 0x1p-24F, 0x1p-80F}) == 1 + 0x1p-23F);
        CHECK(co_await fold<float>(op::exact_sum, {1 + 0x1p-23F, 0x1p-24F, -0x1p-80F}) ==
              1 + 0x1p-23F);
      },
      7);
}

TEST_CASE("exact_sum agrees with 128-bit integers at every scale, for any placement") {
  everywhere(
      []() -> Task<> {
        __extension__ using Wide = __int128;
        constexpr int kScales = 280;
        std::mt19937_64 random(1);
        std::vector<std::vector<double>> values(20, std::vector<double>(kScales));
        std::vector<double> sums;
        for (const int column : up_to(kScales)) {
          const int scale = -1074 + (7 * column);
          Wide sum = 0;
          for (std::vector<double>& row : values) {
            const auto mantissa = static_cast<std::int64_t>(random()) >> (11 + random() % 50);
            const Wide term = mantissa * (Wide{1} << (random() % 68));
            row[column] = std::ldexp(static_cast<double>(term), scale);
            sum += term;
          }
          sums.push_back(std::ldexp(static_cast<double>(sum), scale));
        }
        CHECK(co_await fold(op::exact_sum, values) == sums);
      },
      7);
}

}  // namespace
}  // namespace probes
