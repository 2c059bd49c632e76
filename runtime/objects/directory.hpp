// Key to PE, for every send: the map itself where that is cheap, and else a table of past answers.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <memory>

#include "amulet/runtime/messages/code_table.hpp"
#include "amulet/runtime/objects/placement.hpp"

namespace amulet::detail {

/// A cache in front of Locations, which owns the facts. An answer is only a guess: a message that
/// misses its object is sent on. So two packed keys with one code may share an entry.
class Directory {
 public:
  Directory(const HomeFormula& formula, std::size_t capacity)
      : formula_(formula), capacity_(std::min(capacity, kMostKnown)) {}

  std::uint64_t scale() const { return formula_.scale; }

  /// Whether the map's formula, if it has one, gives the answer for this code.
  [[gnu::always_inline]] bool is_at_home(std::uint64_t code) const {
    return moved_ == nullptr || !(*moved_)[code % kFilterBits];
  }

  /// Sets `pe`; or returns false, and the caller must work it out and should then call `remember`.
  [[gnu::always_inline]] bool find(std::uint64_t code, int& pe) const {
    if (formula_.scale != 0 && is_at_home(code)) {
      pe = HomeFormula::scaled(code, formula_.scale);
      return true;
    }
    if (formula_.period != 0 && code < Key::kPacked && is_at_home(code)) {
      pe = static_cast<int>(code % formula_.period) * formula_.stride;
      return true;
    }
    const int* known = known_.find(code);
    if (known != nullptr) pe = *known;
    return known != nullptr;
  }

  /// A full table keeps what it has for a long while, so that it still serves part of a working
  /// set that is too large for it.
  void remember(std::uint64_t code, int pe) {
    if (known_.size() < capacity_) return known_.insert(code, pe);
    if (++misses_when_full_ == 16 * capacity_) forget_all();
  }

  /// The object with this code has moved, or may have. From now on the formula does not answer for
  /// it, nor for the one key in 4,096 that shares its bit of the filter.
  void forget(std::uint64_t code) {
    if (moved_ == nullptr) moved_ = std::make_unique<std::bitset<kFilterBits>>();
    moved_->set(code % kFilterBits);
    if (known_.size() != 0) known_.erase(code);
  }

  void forget_all() {
    known_ = {};
    misses_when_full_ = 0;
  }

 private:
  static constexpr std::size_t kFilterBits = 4096;
  static constexpr std::size_t kMostKnown = 65535;

  std::unique_ptr<std::bitset<kFilterBits>> moved_;
  HomeFormula formula_;
  CodeTable<int> known_;
  std::size_t capacity_;
  std::size_t misses_when_full_ = 0;
};

}  // namespace amulet::detail
