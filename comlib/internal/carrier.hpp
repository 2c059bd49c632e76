// What the built-in kinds offer beyond a Strategy: bundles to pack into, and rounds of their own.
#pragma once

#include <cstdint>

#include "amulet/comlib/strategy.hpp"
#include "amulet/runtime/objects/strategy_layer.hpp"

namespace amulet::detail {

class HopBundles;

/// What one PE has sent in a round, or in a burst.
struct Load {
  double messages = 0;
  double bytes = 0;
};

/// One works as any Strategy does, so a user's kind may run it in a branch. At the top of a route,
/// the runtime uses the functions below, and makes no Parcel of a message to one object.
class Carrier : public comlib::Strategy {
 public:
  /// Where such messages wait, or null if they go straight to their PE. Whoever changes the answer
  /// calls `Instance::forget_lanes`.
  virtual HopBundles* bundles() { return nullptr; }
  /// Whether `bundles` takes the runs that come with this head, with no Parcel made of them.
  virtual bool takes_runs(Bytes head) const { return head.empty(); }
  /// Whether a message that goes straight to its PE shows as a transmission in +stats.
  virtual bool owns_straight_sends() const { return true; }
  /// Is shown a message to one object. Returns after how many more it wants to see another.
  virtual std::uint32_t sample(int /*pe*/, std::size_t /*bytes*/) { return UINT32_MAX; }
  virtual MulticastWay choose_way(const MulticastShape& /*shape*/) { return {.by_strategy = true}; }

  /// The sources whose home is this PE have ended `round`, which counts from 1. Returns whether
  /// this kind will find out by itself when all PEs' have, and call `Rounds::all_have_ended`.
  virtual bool begin_exchange(std::uint64_t /*round*/, const Load& /*load*/) { return false; }

  /// Under a user's kind, it learns of a round only when that closes.
  void close_round(comlib::Link& link, const comlib::RoundSummary& summary) final {
    const double pes = link.topology().num_pes();
    begin_exchange(++rounds_closed_, {static_cast<double>(summary.parcels) / pes,
                                      static_cast<double>(summary.bytes) / pes});
    if (!exchanging()) flush(link, comlib::Reason::round);
  }

 private:
  std::uint64_t rounds_closed_ = 0;
};

}  // namespace amulet::detail
