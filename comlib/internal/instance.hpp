// One route on one PE: its strategy, any strategies under that one, and its rounds.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "amulet/comlib/define.hpp"
#include "amulet/comlib/internal/channel.hpp"
#include "amulet/comlib/internal/hop_bundles.hpp"
#include "amulet/runtime/scheduler/figures.hpp"

namespace amulet::detail {

class Exchange;
class Rounds;

class Instance : public RouteLanes {
 public:
  /// A transmission's `index` is its channel or this, and perhaps the flag after it.
  static constexpr std::uint32_t kRoundsChannel = 0xffff;
  static constexpr std::uint32_t kIntroduces = 0x10000;

  Instance(Exchange& exchange, Pe& pe, const Route& route);
  ~Instance();

  /// Builds the strategy as soon as the collections that the descriptor names have come.
  void start();
  /// Until then, and while it is frozen, messages go straight to their PE and arrivals wait.
  bool is_active() const { return !channels.empty() && !frozen; }
  /// Null under a user's kind.
  Carrier* carrier() const { return channels.empty() ? nullptr : channels.front()->carrier; }
  Channel& add_channel(const std::function<std::unique_ptr<comlib::Strategy>(comlib::Link&)>& make);

  // The program's messages. These four are StrategyLayer's.
  Opening open(int to, const Message& front, std::size_t size);
  void send(int to, Message message);
  void spread(const comlib::Parcel& parcel);
  MulticastWay choose_way(const MulticastShape& shape);
  /// Returns the epoch of `count` receipts. The route must have rounds.
  std::uint64_t issue(std::uint64_t count);
  /// The Envelope's flags of a message to one object that starts now.
  std::uint8_t round_flags() const;
  /// For the messages of a run that has been sealed.
  void count_packed(std::uint64_t messages, std::uint64_t bytes);
  void forget_lanes();

  /// To this route on `to`. The first message there says what the route is.
  void transmit(int to, std::uint32_t channel, Bytes head, const Body& body = {}, int priority = 0);
  void count_transmission(int to, std::uint64_t messages, std::size_t bytes, std::size_t room);
  void count_arrival(int from);

  // What the bundles hold.
  void begin_holding() {
    if (held_bundles_++ == 0) holding_.emplace(pe.outbox);
  }
  void end_holding() {
    if (--held_bundles_ == 0) holding_.reset();
  }
  void seal_bundles();
  void flush(comlib::Reason reason);
  /// After each call of a strategy.
  void relieve_pressure() {
    if (held.bytes() > allowance_) flush(comlib::Reason::pressure);
  }
  void drain();
  bool is_exchanging() const;
  /// Whether a round is closed and unfinished, so that nothing should be held for long.
  bool is_awaited() const;
  /// Whether it is of a built-in kind, and has nothing under way on this PE.
  bool is_idle() const;

  Exchange& exchange;
  Pe& pe;
  const Route route;
  const RouteSpec& spec;
  const std::uint64_t id;
  StrategyFigures& figures;
  comlib::Descriptor descriptor;
  Charge held;

  // For Retirement.
  std::uint64_t unreceived = 0;   ///< Transmissions sent less those received, modulo 2^64.
  bool used = true;               ///< Since the last review.
  std::uint32_t reviewed_at = 0;  ///< `until_sample` then, which shows the sends that found a lane.
  bool frozen = false;
  std::vector<std::function<void(Instance&)>> put_off;  ///< Until it thaws, or is made again.

 private:
  struct Way {
    HopBundles* bundles;  ///< Null for straight to the PE.
    bool is_usual;        ///< Any small message without a priority would take it.
  };

  Way way_of(int to, std::size_t size, int priority);
  bool takes_messages() const { return is_active() && !pe.outbox.is_packing(); }
  void count_sent(std::uint64_t destinations, std::size_t bytes);
  void count_straight(int to, std::size_t bytes);
  void submit(const comlib::Parcel& parcel);

  std::uint64_t held_bundles_ = 0;
  std::optional<InFlight> holding_;
  std::uint64_t allowance_;
  std::vector<bool> introduced_;

 public:
  // These end first, as their bundles count themselves in the members above.
  std::vector<HopBundles*> hop_bundles;
  std::vector<std::unique_ptr<Channel>> channels;
  std::unique_ptr<Rounds> rounds;  ///< Null if the route has none.

 private:
  /// A round's messages that the strategy does not hold. A run spares each a receipt of its own.
  std::unique_ptr<HopBundles> unheld_;
};

}  // namespace amulet::detail
