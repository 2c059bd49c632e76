// A bundle for each next hop of a router, which leaves when it is full or old.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "amulet/comlib/bundle_buffer.hpp"
#include "amulet/comlib/router.hpp"
#include "amulet/runtime/scheduler/alarm.hpp"
#include "amulet/runtime/scheduler/deferred.hpp"

namespace amulet::detail {

class Channel;

class HopBundles final : Alarm, Deferred {
 public:
  struct Rules {
    std::size_t bytes = 0;  ///< A bundle leaves at this size.
    /// All leave this long after the first began. With 0, when the running method returns.
    Duration period{};
    std::size_t bypass = SIZE_MAX;    ///< It does not hold larger messages,
    std::int64_t urgent = INT64_MIN;  ///< nor those of this priority or less.
    bool staggered = true;       ///< Bundles leave in rising order from this PE, not from PE 0.
    bool aims_to_fill = false;   ///< For +stats.
    bool hurries_large = false;  ///< All leave when a method that added a large message returns.
  };

  HopBundles(Channel& channel, comlib::RoutingTable table, const Rules& rules);
  ~HopBundles();

  const comlib::RoutingTable& table() const { return table_; }
  bool holds(std::size_t size, int priority) const {
    return size <= rules_.bypass && priority > rules_.urgent;
  }

  /// A lane with `room` for a record to PE `to`. Null if the message must be added as a parcel.
  Lane* open(int to, std::size_t room, int priority);
  /// `priority` is that of the bundle that it came in.
  void add(const RecordRun& run, int priority);
  /// All of its destinations are other PEs, unless it has only one.
  void add(const comlib::Parcel& parcel);
  void seal();

  /// Sends the bundle for `hop` in `stage` with `head`, even if it is empty.
  void send_marked(int stage, int hop, Bytes head);
  /// Sends the bundles of the stages from `first` to before `end`.
  void send_stages(int first, int end);
  void send_all() { send_stages(0, table_.stages()); }
  /// Sends all when the running method returns.
  void send_soon();
  /// Someone may be waiting for what it holds, so it cuts its period short.
  void hurry();

 private:
  struct HopBundle : BundleBuffer {
    using BundleBuffer::BundleBuffer;

    comlib::RoutingTable::Hop hop{};
    bool listed = false;
  };
  struct Known {
    int destination = -1;
    HopBundle* bundle = nullptr;
  };

  HopBundle& bundle_for(int destination);
  HopBundle& bundle_at(const comlib::RoutingTable::Hop& hop);
  void list(HopBundle& bundle);
  void add_to(HopBundle& bundle, const comlib::Parcel& parcel);
  void transmit(HopBundle& bundle, Bytes head = {});
  void set_timer(Duration delay);
  void ring() override { send_all(); }
  void run() override { send_all(); }

  Channel& channel_;
  const comlib::RoutingTable table_;
  const Rules rules_;
  /// By hop and stage: one PE can be the next hop in two, where it stands in for a hole.
  boost::unordered_flat_map<std::int64_t, std::unique_ptr<HopBundle>> bundles_;
  std::vector<Known> known_;        ///< A cache by destination, whose size is a power of two.
  std::vector<HopBundle*> listed_;  ///< Those that may hold something. The timer runs while any is.
  Duration deadline_{};
};

}  // namespace amulet::detail
