// What one PE has recorded, as it travels to the first process. Times are in nanoseconds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "amulet/runtime/messages/handlers.hpp"
#include "amulet/runtime/scheduler/figures.hpp"

namespace amulet::detail {

struct Volume {
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;

  void add(std::uint64_t size) { *this += {1, size}; }
  void remove(std::uint64_t size) { *this = {count - 1, bytes - size}; }
  void operator+=(const Volume& other) {
    count += other.count;
    bytes += other.bytes;
  }
};

/// The rest of a stretch of time is idle.
struct Usage {
  std::int64_t busy = 0;
  std::int64_t runtime = 0;

  void operator+=(const Usage& other) {
    busy += other.busy;
    runtime += other.runtime;
  }
};

/// Usage in bins of equal width, from time 0.
struct Timeline {
  int shift = 4;  ///< A bin is 2 to this power wide.
  std::vector<Usage> bins;

  std::int64_t width() const { return std::int64_t{1} << shift; }
  /// Joins the bins in pairs.
  void coarsen() {
    for (std::size_t i = 0; i < bins.size(); ++i) bins[i / 2] += std::exchange(bins[i], {});
    ++shift;
  }
};

struct MethodTally {
  void add_run(std::int64_t length, bool resumed) {
    ++(resumed ? resumptions : calls);
    time += length;
    longest = std::max(longest, length);
  }

  std::uint64_t handler = 0;
  std::uint64_t calls = 0;
  std::uint64_t resumptions = 0;
  std::int64_t time = 0;
  std::int64_t longest = 0;
  Volume sent;
};

struct RegionTally {
  std::string name;
  std::uint64_t count = 0;
  std::int64_t time = 0;
  std::int64_t longest = 0;
};

struct Flow {
  Volume all;     ///< Every hop of every message, the runtime's too.
  Volume direct;  ///< The first hop of each `send` or `call` to one object.
};

/// A message's mark is its sender, plus 1, above this many bits that count the sender's messages.
inline constexpr int kMarkCountBits = 39;
inline std::size_t sender_of(std::uint64_t mark) { return (mark >> kMarkCountBits) - 1; }

struct TraceEvent {
  enum class Kind : std::uint8_t {
    call,
    resumption,
    region,
    spanning_region,  ///< One that outlived the method run in which it began.
    send,
    forward,
    receive,  ///< Of a message that is the runtime's own.
    bundle,
    unbundle,
    relay,
    migration,
    scope_begun,
    scope_ended,
  };

  Kind kind = Kind::call;
  std::uint16_t name = 0;  ///< A handler or a region.
  int peer = 0;
  std::int64_t time = 0;
  std::int64_t amount = 0;  ///< The duration of the first four kinds, and else bytes.
  std::uint64_t mark = 0;
  std::uint64_t collection = 0;  ///< Of the object that ran, or 0.
  std::uint64_t index = 0;       ///< Its key; in a finished recording, its place in `object_names`.

  std::int64_t end() const { return kind <= Kind::spanning_region ? time + amount : time; }
};

struct Recording {
  std::int64_t end = 0;
  Timeline timeline;
  std::vector<MethodTally> methods;
  std::vector<RegionTally> regions;
  std::vector<Flow> flows;    ///< By the destination's group.
  std::vector<Volume> sizes;  ///< By the number of bits in the size.
  std::uint64_t peers = 0;    ///< The other PEs that it sent to.
  Volume forwarded;
  Volume packets;
  Volume relayed;
  Volume migrations;
  std::uint64_t queue_high_water = 0;
  std::uint64_t pool_high_water = 0;
  std::map<std::string, StrategyFigures> strategies;
  std::vector<BalancingFigures> balancings;
  std::uint64_t balancings_omitted = 0;  ///< From the middle of those.

  std::vector<TraceEvent> events;  ///< In the order of their ends.
  std::uint64_t dropped = 0;       ///< From the middle of `events`.
  std::vector<std::string> object_names;
};

/// Pictures of many PEs show groups of 2 to this power.
int group_shift(int num_pes);

/// Whether this handler's messages each name one object's method.
inline bool is_direct(const Handler& handler) { return handler.invoke != nullptr; }

}  // namespace amulet::detail
