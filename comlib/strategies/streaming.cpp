// Streaming: small messages wait in a bundle for their next hop, until it is full or old.
#include <algorithm>
#include <climits>

#include "amulet/comlib/internal/instance.hpp"
#include "amulet/comlib/strategies.hpp"

namespace amulet::comlib {
namespace {

class StreamingStrategy final : public detail::Carrier {
 public:
  StreamingStrategy(const Streaming& options, Link& link)
      : bundles_(channel_of(link), {options.router, link.topology(), link.pe()},
                 {.bytes = options.bytes,
                  .period = options.period,
                  .bypass = options.bypass,
                  .urgent = options.urgent,
                  .staggered = options.router != Router::direct,
                  .aims_to_fill = true}) {}

 private:
  detail::HopBundles* bundles() override { return &bundles_; }

  void submit(Link& link, const Parcel& parcel) override {
    const Parcel rest = link.deliver(parcel);
    if (rest.count() == 0) return;
    if (bundles_.holds(rest.size(), rest.priority())) return bundles_.add(rest);
    rest.split([&](int pe) { return rest.count() == 1 ? pe : bundles_.table().next(pe).pe; },
               [&](int hop, const Parcel& part) { link.transmit(hop, part); });
  }

  void flush(Link& /*link*/, Reason /*reason*/) override { bundles_.send_all(); }

  bool begin_exchange(std::uint64_t /*round*/, const detail::Load& /*load*/) override {
    bundles_.send_all();
    return false;
  }

  detail::HopBundles bundles_;
};

}  // namespace

void Streaming::options(OptionList& list) {
  list.choice("router", router, router_names(), "the hops");
  list.size("bytes", bytes, 1, "a bundle leaves at this size");
  list.time("period", period, "or after this long");
  list.size("bypass", bypass, 0, "larger messages go straight to their PE");
  list.number("urgent", urgent, INT_MIN, INT_MAX, "as do those of this priority or less");
}

std::unique_ptr<Strategy> Streaming::make(Link& link) const {
  return std::make_unique<StreamingStrategy>(*this, link);
}

}  // namespace amulet::comlib
