// What strategies and balancers record for +stats and +report to show.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// One strategy's work on one PE.
struct StrategyFigures {
  std::string kind;
  std::string choice;          ///< What `auto` chose, and why.
  std::uint64_t messages = 0;  ///< Submitted here.
  std::uint64_t bytes = 0;
  std::uint64_t hops = 0;     ///< Messages that left this PE, its own and relayed ones.
  std::uint64_t bundles = 0;  ///< Transmissions.
  std::uint64_t bundle_bytes = 0;
  std::uint64_t bundle_room = 0;  ///< What they could have held, or 0 if they have no set size.
  std::uint64_t notes = 0;        ///< Messages that only close or count rounds.
};

/// One PE's part in one balancing.
struct BalancingFigures {
  std::uint64_t serial = 0;  ///< The same on every PE.
  std::string balancer;
  std::int64_t nanoseconds = 0;  ///< When, since the job started.
  double load_before = 0;        ///< In seconds.
  double load_after = 0;
  std::uint64_t moved = 0;  ///< Away from this PE.
  std::uint64_t pinned = 0;
};

struct Figures final : Service {
  explicit Figures(Pe& /*pe*/) {}

  bool wanted = false;  ///< Whether anything will show them.
  std::map<std::string, StrategyFigures> strategies;
  std::vector<BalancingFigures> balancings;
};

}  // namespace amulet::detail
