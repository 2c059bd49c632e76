// Drops the instances that are idle on every PE, so that new routes need not add up.
//
// A PE whose instances have grown in number asks for a review, which is two sweeps from PE 0.
// 1. Each PE freezes its idle instances that nothing has used since the last review, and reports
//    their counts. A frozen instance transmits nothing, and puts off what is asked of it.
// 2. If a route is frozen wherever it exists and its counts balance, then between the two reviews
//    there was a moment when nothing of it was under way. Each PE drops those, and thaws the rest.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

class Retirement final : public Service {
 public:
  explicit Retirement(Pe& pe) : pe_(pe) {}

  void note_added(std::uint64_t route);

 private:
  static constexpr std::size_t kFewestAdded = 4;

  /// One route's, over some PEs. The sums are modulo 2^64.
  struct Account {
    bool is_settled() const {
      return frozen && unreceived == 0 && unredeemed == 0 && least_ended >= most_ended;
    }

    bool frozen = true;
    std::uint64_t unreceived = 0;
    std::uint64_t unredeemed = 0;
    std::uint64_t least_ended = UINT64_MAX;  ///< Of rounds, on the PEs that are home to a source.
    std::uint64_t most_ended = 0;
  };
  struct Accounts {
    void merge(const Accounts& other);

    std::map<std::uint64_t, Account> by_route;
  };

  void ask_for(std::uint64_t review);
  void begin_review();
  Accounts freeze();
  void conclude(const std::vector<std::uint64_t>& settled);

  Pe& pe_;
  std::uint64_t concluded_ = 0;  ///< Reviews, as are the next two.
  std::uint64_t asked_for_ = 0;
  std::uint64_t begun_ = 0;  ///< On PE 0.
  bool reviewing_ = false;   ///< On PE 0.
  std::size_t added_ = 0;    ///< Instances, since the last review.
  /// How many may be added before the next. It grows when dropped ones are needed again, so that a
  /// program which takes turns with many routes comes to keep them.
  std::size_t allowance_ = kFewestAdded;
  std::deque<std::uint64_t> dropped_;  ///< The latest.
};

}  // namespace amulet::detail
