// What lies behind a Link: one strategy of a route, on one PE.
#pragma once

#include <cstdint>
#include <memory>

#include "amulet/comlib/internal/carrier.hpp"
#include "amulet/runtime/scheduler/alarm.hpp"
#include "amulet/runtime/scheduler/deferred.hpp"

namespace amulet::detail {

class Channel final : Alarm, Deferred {
 public:
  Channel(Instance& instance, std::uint32_t number);
  ~Channel();

  /// Empties `bundle`, which is sealed.
  void transmit(int next_pe, BundleBuffer& bundle, Bytes head, std::size_t room);
  void transmit(int next_pe, const comlib::Parcel& parcel, Bytes head);
  void wake_after(Duration delay);
  void wake_when_idle();

  Instance& instance;
  const std::uint32_t number;
  comlib::Link link;
  std::unique_ptr<comlib::Strategy> strategy;
  Carrier* carrier = nullptr;  ///< The strategy, if it is a built-in one.

 private:
  void ring() override;
  void run() override;

  BundleBuffer lone_parcel_;  ///< Empty between calls, and kept for its memory.
};

}  // namespace amulet::detail
