// Streaming: small messages wait in a bundle for their next hop, until it is full or old.
#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <climits>
#include <vector>

#include "amulet/comlib/strategies.hpp"

namespace amulet::comlib {
namespace {

class StreamingStrategy final : public Strategy {
 public:
  StreamingStrategy(const Streaming& options, const Link& link)
      : options_(options), table_(options.router, link.topology(), link.pe()) {}

 private:
  /// What a small parcel takes in a bundle, besides its own bytes.
  static constexpr std::size_t kFraming = 48;

  void submit(Link& link, const Parcel& parcel) override {
    if (parcel.count() == 1 && parcel.first_destination() != link.pe()) return route(link, parcel);
    route(link, link.deliver(parcel));
  }

  void route(Link& link, const Parcel& parcel) {
    if (parcel.count() == 0) return;
    const bool waits = parcel.size() <= options_.bypass && parcel.priority() > options_.urgent;
    if (!waits && parcel.count() == 1) return link.transmit(parcel.first_destination(), parcel);
    parcel.split([&](int pe) { return table_.next(pe).pe; },
                 [&](int hop, const Parcel& part) {
                   waits ? hold(link, hop, part) : link.transmit(hop, part);
                 });
  }

  void hold(Link& link, int hop, const Parcel& parcel) {
    if (bundles_.empty()) link.wake_after(options_.period);
    Bundle& bundle = bundles_.try_emplace(hop, link).first->second;
    bundle.add(parcel);
    if (bundle.size() + parcel.size() + kFraming <= options_.bytes) return;
    link.transmit(hop, bundle, {}, options_.bytes);
  }

  void flush(Link& link, Reason /*reason*/) override {
    std::vector<int> hops;
    for (const auto& [hop, bundle] : bundles_) {
      if (!bundle.empty()) hops.push_back(hop);
    }
    std::ranges::sort(hops);
    if (options_.router != Router::direct) {
      std::ranges::rotate(hops, std::ranges::upper_bound(hops, link.pe()));
    }
    for (const int hop : hops) link.transmit(hop, bundles_.at(hop), {}, options_.bytes);
    bundles_.clear();
  }

  Streaming options_;
  RoutingTable table_;
  boost::unordered_flat_map<int, Bundle> bundles_;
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
