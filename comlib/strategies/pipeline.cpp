// Pipeline: every fragment of a message takes the same path, and each destination joins them.
#include <algorithm>
#include <map>
#include <numeric>
#include <vector>

#include "amulet/comlib/strategies.hpp"
#include "amulet/comlib/strategies/shapes.hpp"

namespace amulet::comlib {
namespace {

class PipelineStrategy final : public Strategy {
 public:
  explicit PipelineStrategy(const Pipeline& options)
      : shape_(options.shape), fragment_(options.fragment - (options.fragment % kAlignment)) {}

 private:
  /// Slices that keep it are not copied on their way.
  static constexpr std::size_t kAlignment = 64;

  /// The head of a fragment.
  struct Label {
    std::uint64_t serial = 0;  ///< Among its origin's messages.
    std::uint64_t position = 0;
    std::vector<std::uint64_t> cuts;  ///< How many fragments each piece of the payload has.
  };
  struct Assembly {
    std::vector<SharedBytes> fragments;
    std::size_t arrived = 0;
  };

  void pass_on(Link& link, const Parcel& rest, Bytes head) const {
    const auto send = [&](const Parcel& part) {
      link.transmit(part.first_destination(), part, head);
    };
    if (shape_ == Pipeline::Shape::hypercube) return detail::in_subcubes(rest, send);
    detail::in_even_slices(rest, shape_ == Pipeline::Shape::tree ? 2 : 1, send);
  }

  void submit(Link& link, const Parcel& parcel) override {
    const Parcel rest = link.deliver(parcel);
    if (rest.count() == 0 || parcel.size() < 2 * fragment_) return pass_on(link, rest, {});
    const std::vector<SharedBytes> pieces = parcel.payload();
    Label label{.serial = serial_++};
    for (const SharedBytes& piece : pieces) {
      label.cuts.push_back(std::max<std::uint64_t>(piece.size() / fragment_, 1));
    }
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      for (std::size_t cut = 0; cut < label.cuts[i]; ++cut, ++label.position) {
        const std::size_t start = cut * fragment_;
        const bool last = cut + 1 == label.cuts[i];  // It takes the remainder too.
        const SharedBytes slice =
            pieces[i].slice(start, last ? pieces[i].size() - start : fragment_);
        pass_on(link, rest.with_payload({&slice, 1}), pack(label));
      }
    }
  }

  void receive(Link& link, int from_pe, Bytes head, std::span<const Parcel> parcels) override {
    if (head.empty()) return Strategy::receive(link, from_pe, head, parcels);
    const Parcel& fragment = parcels.front();
    pass_on(link, link.onward(fragment), head);
    const auto label = unpack<Label>(head);
    Assembly& assembly = assemblies_[{fragment.origin(), label.serial}];
    assembly.fragments.resize(
        std::accumulate(label.cuts.begin(), label.cuts.end(), std::size_t{0}));
    assembly.fragments[label.position] = fragment.payload().front();
    if (++assembly.arrived < assembly.fragments.size()) return;
    std::vector<SharedBytes> pieces;
    std::span<const SharedBytes> left = assembly.fragments;
    for (const std::uint64_t count : label.cuts) {
      pieces.push_back(join(left.first(count)));
      left = left.subspan(count);
    }
    link.deliver(fragment.with_payload(pieces));
    assemblies_.erase({fragment.origin(), label.serial});
  }

  Pipeline::Shape shape_;
  std::size_t fragment_;
  std::uint64_t serial_ = 0;
  std::map<std::pair<int, std::uint64_t>, Assembly> assemblies_;
};

}  // namespace

void Pipeline::options(OptionList& list) {
  list.choice("shape", shape, {"tree", "ring", "hypercube"}, "the fragments' path");
  list.size("fragment", fragment, 64, "the size of a fragment");
}

std::unique_ptr<Strategy> Pipeline::make(Link& /*link*/) const {
  return std::make_unique<PipelineStrategy>(*this);
}

}  // namespace amulet::comlib
