// What a strategy implements, and what the runtime offers it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "amulet/comlib/bundle_buffer.hpp"
#include "amulet/comlib/descriptors.hpp"
#include "amulet/comlib/parcel.hpp"
#include "amulet/runtime/machine/topology.hpp"
#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {
class Channel;
}

namespace amulet::comlib {

class Bundle;
class Link;

/// Why a strategy is asked to let go of what it holds.
enum class Reason : std::uint8_t {
  idle,      ///< It called `wake_when_idle`.
  timer,     ///< It called `wake_after`.
  round,     ///< A source has ended a round; or, if rounds are counted, all sources have.
  pressure,  ///< Its bundles hold many megabytes.
  drain,     ///< Nothing else is left to run. To go on holding is an error.
};

/// The network as measured, in seconds.
struct Costs {
  double overhead = 0;  ///< For which a transmission occupies its sender.
  double latency = 0;   ///< From then until it arrives, if it is small.
  double per_byte = 0;
};

/// A round that has closed. It is the same on every PE.
struct RoundSummary {
  std::uint64_t parcels = 0;  ///< Counted once for each destination.
  std::uint64_t bytes = 0;
  std::optional<Costs> costs;  ///< PE 0's, if it has measured them.
};

/// One on each PE. Each destination of a parcel must be in exactly one parcel that the strategy
/// delivers, transmits or holds.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// A message starts its journey on this PE.
  virtual void submit(Link& link, const Parcel& parcel) = 0;
  /// A transmission has come from this strategy on another PE. By default its parcels are
  /// submitted again.
  virtual void receive(Link& link, int from_pe, Bytes head, std::span<const Parcel> parcels);
  virtual void flush(Link& /*link*/, Reason /*reason*/) {}
  /// Called on every PE once all sources have ended a round. By default it flushes.
  virtual void close_round(Link& link, const RoundSummary& summary);
  /// While it is true the closed round cannot finish, and so the next cannot close.
  virtual bool exchanging() const { return false; }
};

/// The runtime's side of one strategy on one PE. No call runs a method or re-enters the strategy.
class Link {
 public:
  explicit Link(detail::Channel& channel);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  int pe() const { return pe_; }
  const Topology& topology() const;
  /// Who takes part in its rounds. Both sides are empty if it has none.
  const Descriptor& descriptor() const;
  /// Nothing until measurements, which the first call starts, have come back.
  std::optional<Costs> costs();

  /// Queues `parcel` here if this PE is one of its destinations, and returns `onward(parcel)`.
  Parcel deliver(const Parcel& parcel);
  /// The parcel for its other destinations, whose answers will come back through this PE.
  Parcel onward(const Parcel& parcel) const;

  /// To this strategy on `next_pe`, with bytes of its own. Transmissions may overtake each other.
  void transmit(int next_pe, const Parcel& parcel, Bytes head = {});
  /// Empties `bundle`. `room` is the size that it was meant to reach, for +stats.
  void transmit(int next_pe, Bundle& bundle, Bytes head = {}, std::size_t room = 0);

  /// Each asks for one `flush`. A new timer replaces the last.
  void wake_after(Duration delay);
  void wake_when_idle();

  /// Starts another strategy under this one, with a link of its own. Every PE must start the same
  /// ones in the same order, in its strategy's constructor.
  Link& branch(const std::function<std::unique_ptr<Strategy>(Link&)>& make);
  Strategy& strategy() const;
  /// Tells +stats what was chosen, and why.
  void explain(std::string choice);

  friend detail::Channel& channel_of(Link& link) { return link.channel_; }

 private:
  detail::Channel& channel_;
  int pe_;
};

/// Parcels, held for one transmission. While they are, the job is not quiescent.
class Bundle {
 public:
  explicit Bundle(Link& link);
  Bundle(Bundle&& other) noexcept : buffer_(other.buffer_.instance()) {
    buffer_.swap(other.buffer_);
  }
  Bundle& operator=(Bundle&& other) noexcept {
    buffer_.swap(other.buffer_);
    return *this;
  }

  /// Copies a small parcel, and shares the memory of a large one.
  void add(const Parcel& parcel) { buffer_.add(parcel); }
  bool empty() const { return buffer_.count() == 0; }
  /// In bytes, as it would travel.
  std::size_t size() const { return buffer_.size(); }

 private:
  friend Link;

  detail::BundleBuffer buffer_;
};

}  // namespace amulet::comlib
