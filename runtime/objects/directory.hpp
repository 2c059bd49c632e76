// Key to PE, for every send: the map itself where that is cheap, and else a table of past answers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "amulet/runtime/messages/code_table.hpp"
#include "amulet/runtime/messages/sender.hpp"
#include "amulet/runtime/objects/placement.hpp"

namespace amulet::detail {

/// A cache in front of Locations, which owns the facts. An answer is only a guess: a message that
/// misses its object is sent on. So two packed keys with one code may share an entry.
class Directory {
 public:
  Directory(const HomeFormula& formula, std::size_t capacity)
      : formula_(formula), capacity_(std::min(capacity, kMostKnown)) {}

  const HomeFormula& formula() const { return formula_; }
  const MovedKeys& moved() const { return moved_; }

  /// Whether the map's formula, if it has one, gives the answer for this code.
  [[gnu::always_inline]] bool is_at_home(std::uint64_t code) const {
    return !moved_.may_hold(code);
  }

  /// Sets `pe`; or returns false, and the caller must work it out and should then call `remember`.
  [[gnu::always_inline]] bool find(std::uint64_t code, int& pe) const {
    if (formula_ && is_at_home(code)) {
      pe = formula_.home_of(code);
      return true;
    }
    const int* known = known_.find(code);
    if (known != nullptr) pe = *known;
    return known != nullptr;
  }

  void remember(std::uint64_t code, int pe);

  /// The object with this code has moved, or may have. From now on the formula does not answer for
  /// it, nor for the keys that share its bit of the filter.
  void forget(std::uint64_t code) {
    moved_.add(code);
    if (known_.size() != 0) known_.erase(code);
  }

  void forget_all() {
    known_ = {};
    misses_when_full_ = 0;
  }

 private:
  static constexpr std::size_t kMostKnown = 65535;

  MovedKeys moved_;
  HomeFormula formula_;
  CodeTable<int> known_;
  std::size_t capacity_;
  std::size_t misses_when_full_ = 0;
  /// Until some key has been missed twice, a small table is enough: a program may use each key for
  /// a moment and never again. These are a few keys that have been missed since it first filled.
  std::vector<std::uint64_t> missed_;
  bool keys_recur_ = false;
  std::uint64_t refills_ = 0;
};

}  // namespace amulet::detail
