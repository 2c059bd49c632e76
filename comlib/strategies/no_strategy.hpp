// The kinds that neither hold nor relay: `direct`, and `none`, by which an operator takes a
// program's strategy away and leaves only its rounds.
#pragma once

#include <memory>

#include "amulet/comlib/internal/carrier.hpp"

namespace amulet::detail {

class DirectCarrier : public Carrier {
 public:
  void submit(comlib::Link& link, const comlib::Parcel& parcel) override {
    link.deliver(parcel).split(
        [](int pe) { return pe; },
        [&](int pe, const comlib::Parcel& part) { link.transmit(pe, part); });
  }
};

class PlainCarrier : public DirectCarrier {
 public:
  bool owns_straight_sends() const override { return false; }
  MulticastWay choose_way(const MulticastShape& /*shape*/) override { return {}; }
};

struct NoStrategy {
  static std::unique_ptr<comlib::Strategy> make(comlib::Link& /*link*/) {
    return std::make_unique<PlainCarrier>();
  }
};

}  // namespace amulet::detail
