// A value of each kind that `pup` knows, for the golden checkpoints to hold.
#pragma once

#include <amulet/amulet.hpp>
#include <array>
#include <atomic>
#include <bitset>
#include <chrono>
#include <complex>
#include <deque>
#include <filesystem>
#include <forward_list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <random>
#include <string>
#include <tuple>
#include <unordered_set>
#include <valarray>
#include <variant>
#include <vector>

namespace specimen {

struct Versioned {
  void pup(auto& p) {
    if (p.version(3) == 3) p | value;
  }
  bool operator==(const Versioned&) const = default;

  int value = 0;
};

struct Boosted {
  void serialize(auto& archive, unsigned /*version*/) { archive & count & share; }
  bool operator==(const Boosted&) const = default;

  int count = 0;
  double share = 0;
};

struct Comparables {
  bool operator==(const Comparables&) const = default;

  std::tuple<bool, char, std::int64_t, float> numbers;
  std::array<std::string, 2> array;
  std::vector<bool> bits;
  std::bitset<70> bitset;
  std::deque<short> deque;
  std::forward_list<int> list;
  std::multimap<int, std::string> map;
  std::unordered_set<int> set;
  std::queue<int> queue;
  std::pair<std::optional<int>, std::optional<int>> optionals;
  std::variant<int, std::string> variant;
  std::complex<double> complex;
  std::filesystem::path path;
  std::chrono::sys_seconds time;
  std::chrono::year_month_day date{};
  std::minstd_rand engine;
  std::uniform_int_distribution<int> distribution;
  amulet::Tag tag;
  Versioned versioned;
  Boosted boosted;
};

inline Comparables some_comparables() {
  return {{true, 'x', -5, 0.5F},
          {"one", "two"},
          {true, false, true},
          std::bitset<70>(5) << 63,
          {1, 2},
          {3, 4},
          {{1, "a"}, {1, "b"}},
          {6, 7},
          std::queue(std::deque{8, 9}),
          {std::nullopt, 10},
          "eleven",
          {1, -2},
          "a/b",
          std::chrono::sys_seconds(std::chrono::seconds(12)),
          std::chrono::year(2001) / 2 / 3,
          std::minstd_rand(13),
          std::uniform_int_distribution(14, 15),
          amulet::Tag{16, -17},
          {18},
          {19, 0.25}};
}

struct StandardTypes {
  void fill() {
    comparables = some_comparables();
    valarray = {1, 2};
    heap.push(3);
    heap.push(4);
    atomic = 5;
    unique = std::make_unique<int>(6);
    weak = twin = shared = std::make_shared<int>(7);
  }
  bool is_filled() const {
    return comparables == some_comparables() && valarray.size() == 2 && valarray[1] == 2 &&
           heap.size() == 2 && heap.top() == 4 && atomic == 5 && *unique == 6 && *shared == 7 &&
           twin == shared && weak.lock() == shared;
  }
  void pup(auto& p) { p | comparables | valarray | heap | atomic | unique | shared | twin | weak; }

  Comparables comparables;
  std::valarray<int> valarray;
  std::priority_queue<int> heap;
  std::atomic<int> atomic = 0;
  std::unique_ptr<int> unique;
  std::shared_ptr<int> shared, twin;
  std::weak_ptr<int> weak;
};

}  // namespace specimen
