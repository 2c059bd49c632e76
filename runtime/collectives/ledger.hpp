// The accounts of one round: who has yet to pay it, by generation.
//
// A member pays a round by taking it or by resigning: its own generation is owed one less, and the
// next generation is owed as many as it has inserted since its last payment.
#pragma once

#include <algorithm>
#include <cstdint>

#include "amulet/runtime/control/generation_counts.hpp"
#include "amulet/runtime/objects/object.hpp"

namespace amulet::detail {

class Ledger {
 public:
  [[gnu::always_inline]] void pay(const StreamPosition& cursor, bool takes) {
    if (cursor.generation == 0) {
      --first_;
    } else {
      later_.add(cursor.generation, -1);
    }
    if (cursor.inserts != 0) later_.add(cursor.generation + 1, cursor.inserts);
    takers_ += takes ? 1 : 0;
  }
  /// Books members of generation 0.
  void expect(std::uint64_t members) { first_ += static_cast<std::int64_t>(members); }
  void add(const Ledger& other) {
    first_ += other.first_;
    later_.add(other.later_);
    takers_ += other.takers_;
  }

  bool balanced() const { return first_ == 0 && later_.all_zero(); }
  bool empty() const { return balanced() && takers_ == 0; }
  /// Chains of inserts leave counts on each PE that cancel only at the root.
  bool is_long() const { return later_.generations() > 64; }
  std::uint64_t takers() const { return takers_; }
  /// How many have not paid, once every payment made has been added.
  std::uint64_t outstanding() const { return std::max<std::int64_t>(first_ + later_.total(), 0); }

  [[gnu::always_inline]] void pup(auto& p) { p | first_ | takers_ | later_; }

 private:
  std::int64_t first_ = 0;
  std::uint64_t takers_ = 0;
  GenerationCounts later_;  ///< After the first.
};

}  // namespace amulet::detail
