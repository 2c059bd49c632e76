// What the runtime asks of the layer that owns communication strategies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "amulet/runtime/objects/delivery.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// Where one PE's answer to a spread message goes, so that answers retrace its path.
struct Upstream {
  static constexpr int kCaller = -1;

  int pe = kCaller;
  int answers = 1;  ///< The PEs that it answers for, itself included.
};

/// The PEs that one message is for. On each, its head is followed by an Upstream if it `gathers`,
/// and then by that PE's note.
struct Spread {
  std::span<const int> pes;  ///< In rising order. If there are none, every PE but this one.
  std::span<const std::vector<std::byte>> notes;  ///< One for each of `pes`, or none.
  bool gathers = false;
  bool in_round = false;
};

class StrategyLayer {
 public:
  /// These two copy or share the bytes, and run no method. `send` takes a message to one object.
  virtual void send(Route route, int pe, const Message& message) = 0;
  virtual void spread(Route route, const Message& message, const Spread& spread) = 0;

  /// If the route has rounds, the present one lasts until `count` deliveries have been redeemed.
  virtual Receipt issue(Route route, std::uint64_t count) = 0;
  virtual void redeem(const Receipt& receipt, std::uint64_t count) = 0;
  virtual void end_round(Route route) = 0;

 protected:
  ~StrategyLayer() = default;
};

struct StrategyRoutes final : Service {
  explicit StrategyRoutes(Pe& /*pe*/) {}

  Route for_method(HandlerId method) const {
    return by_method.empty() ? Route() : by_method[method];
  }
  Route choose(const Handling& handling, const Handler& method) const {
    return handling.route ? handling.route : for_method(method.id);
  }

  StrategyLayer* strategies = nullptr;
  /// By handler, if any strategy is attached to a method. The outbox must then attend to each send.
  std::vector<Route> by_method;
};

inline StrategyLayer& strategies_of(Pe& pe) { return *pe.service<StrategyRoutes>().strategies; }

inline void redeem(Pe& pe, const Receipt& receipt, std::uint64_t count) {
  if (receipt.route != 0) strategies_of(pe).redeem(receipt, count);
}

}  // namespace amulet::detail
