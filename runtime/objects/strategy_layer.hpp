// What the runtime asks of the layer that owns communication strategies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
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

/// A broadcast, or a message to a section, that is about to leave.
struct MulticastShape {
  int pes = 0;  ///< At most.
  std::size_t bytes = 0;
  int plain_degree = 0;  ///< Of the tree that it takes with no strategy.
};

/// How it is to travel.
struct MulticastWay {
  bool by_strategy = false;
  /// If set, the sender calls it on learning that every member has run the method, if it does.
  std::function<void()> on_done{};
};

/// Where a route's messages to single objects are packed on this PE.
struct RouteLanes {
  /// By destination. Each is a lane of the port, or the open run of one of the strategy's bundles.
  RecentLanes recent;
  /// The send that counts this down to 0 goes to `StrategyLayer::open`, even if it has a lane.
  std::uint32_t until_sample = 1;
};

class StrategyLayer {
 public:
  /// As `Outbox::open`, for a message to one object whose lane is not at hand.
  virtual Opening open(const Route& route, int pe, const Message& front, std::size_t size) = 0;
  /// These two copy or share the bytes, and run no method. `send` takes a message to one object.
  virtual void send(const Route& route, int pe, Message message) = 0;
  virtual void spread(const Route& route, const Message& message, const Spread& spread) = 0;
  /// Comes before each multicast, which goes to `spread` only if the answer says so.
  virtual MulticastWay choose_way(const Route& route, const MulticastShape& shape) = 0;

  /// If the route has rounds, the present one lasts until `count` deliveries have been redeemed.
  virtual Receipt issue(const Route& route, std::uint64_t count) = 0;
  virtual void redeem(const Receipt& receipt, std::uint64_t count) = 0;
  virtual void end_round(const Route& route) = 0;
  virtual Future<void> round_done(const Route& route) = 0;

 protected:
  ~StrategyLayer() = default;
};

struct StrategyRoutes final : Service {
  explicit StrategyRoutes(Pe& pe) { pe.outbox.routes = this; }

  /// The route whose strategy carries the message, if it has one.
  const Route& choose(const Handling& handling, HandlerId method) const {
    return handling.route || by_method.empty() ? handling.route : by_method[method];
  }
  /// Null until the route has been used here.
  RouteLanes* lanes_of(const Route& route) const {
    return route.slot() < lanes.size() ? lanes[route.slot()] : nullptr;
  }

  StrategyLayer* strategies = nullptr;
  /// By handler, if any strategy is attached to a method. Such a method must have a Diversion.
  std::vector<Route> by_method;
  std::vector<RouteLanes*> lanes;  ///< By slot.
};

inline StrategyLayer& strategies_of(Pe& pe) { return *pe.service<StrategyRoutes>().strategies; }

inline void redeem(Pe& pe, const Receipt& receipt, std::uint64_t count) {
  if (receipt.route != 0) strategies_of(pe).redeem(receipt, count);
}

}  // namespace amulet::detail
