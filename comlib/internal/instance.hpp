// One route on one PE: its strategy, any strategies under that one, and its rounds.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "amulet/comlib/define.hpp"
#include "amulet/runtime/objects/strategy_layer.hpp"
#include "amulet/runtime/scheduler/figures.hpp"

namespace amulet::detail {

class Exchange;
class Instance;
class Rounds;

/// What lies behind a Link.
class Channel final : Alarm, Deferred {
 public:
  Channel(Instance& instance, std::uint32_t number);
  ~Channel();

  void transmit(int next_pe, comlib::Bundle& bundle, Bytes head, std::size_t room);
  void wake_after(Duration delay);
  void wake_when_idle();

  Instance& instance;
  comlib::Link link;
  std::unique_ptr<comlib::Strategy> strategy;

 private:
  void ring() override;
  void run() override;

  std::uint32_t number_;
};

/// Appends the parcels of a transmission, which view its bytes.
void read_parcels(const Body& body, std::vector<comlib::Parcel>& parcels);

class Instance {
 public:
  /// A transmission's `index` is its channel or this, and perhaps the flag after it.
  static constexpr std::uint32_t kRoundsChannel = 0xffff;
  static constexpr std::uint32_t kIntroduces = 0x10000;

  Instance(Exchange& exchange, Pe& pe, Route route);
  ~Instance();

  /// Builds the strategy as soon as the collections that the descriptor names have come.
  void start();
  bool ready() const { return !channels.empty(); }

  void submit(const comlib::Parcel& parcel);
  /// To this route on `to`. The first message there says what the route is.
  void send(int to, std::uint32_t channel, Bytes head, const Body& body, int priority = 0);
  void note_known_by(int other) { introduced_[other] = true; }
  void flush(comlib::Reason reason);
  /// After each call of a strategy.
  void relieve_pressure() {
    if (held.bytes() > allowance_) flush(comlib::Reason::pressure);
  }
  void drain();
  Channel& add_channel(const std::function<std::unique_ptr<comlib::Strategy>(comlib::Link&)>& make);

  Exchange& exchange;
  Pe& pe;
  const Route route;
  const RouteSpec& spec;
  const std::uint64_t id;
  StrategyFigures& figures;
  comlib::Descriptor descriptor;
  std::unique_ptr<Rounds> rounds;  ///< Null if the route has none.
  // What the strategy's bundles hold.
  Charge held;
  std::uint64_t held_bundles = 0;
  std::optional<InFlight> holding;
  std::vector<std::unique_ptr<Channel>> channels;

 private:
  std::uint64_t allowance_;
  std::vector<bool> introduced_;
};

}  // namespace amulet::detail
