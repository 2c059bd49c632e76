// Makes `throttle` wait for relays too: one that falls behind stops the origins of its parcels.
#pragma once

#include <cstdint>
#include <set>
#include <span>

#include "amulet/comlib/parcel.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

class Brake final : public Service, Alarm {
 public:
  explicit Brake(Pe& pe);
  ~Brake() override { pe_.scheduler.cancel(*this); }

  /// This PE has passed on some of `parcels`.
  void relayed(std::span<const comlib::Parcel> parcels);
  /// A relay has asked this PE to stop (1) or has let it go on (-1), in either order.
  void apply(int change);

 private:
  void ring() override;
  std::uint64_t own_backlog() const;

  Pe& pe_;
  std::uint64_t threshold_;
  std::set<int> stopped_;
  int stops_ = 0;
};

}  // namespace amulet::detail
