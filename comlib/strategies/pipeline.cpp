// Pipeline: every fragment of a message takes the same path, and each destination joins them.
//
// The path enters a process once where it can. The PE there copies each fragment to its place in
// the whole, and passes on slices of that, which the process's other PEs join without a copy.
#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "amulet/comlib/internal/instance.hpp"
#include "amulet/comlib/strategies.hpp"
#include "amulet/comlib/strategies/shapes.hpp"

namespace amulet::comlib {
namespace {

class PipelineStrategy final : public detail::Carrier {
 public:
  explicit PipelineStrategy(const Pipeline& options)
      : shape_(options.shape), fragment_(options.fragment - (options.fragment % kAlignment)) {}

 private:
  /// Slices that keep it are not copied on their way.
  static constexpr std::size_t kAlignment = 64;

  /// The head of a fragment. A payload has one or more pieces.
  struct Label {
    std::uint64_t serial = 0;  ///< Among its origin's messages.
    std::uint64_t fragments = 0;
    std::uint64_t pieces = 0;
    std::uint64_t piece = 0;
    std::uint64_t piece_size = 0;
    std::uint64_t position = 0;  ///< In its piece.
  };
  struct Piece {
    SharedBytes whole;  ///< Only where it enters a process.
    std::vector<SharedBytes> fragments;
  };
  struct Assembly {
    std::vector<Piece> pieces;
    std::size_t arrived = 0;
  };

  /// The last fragment takes the remainder too.
  std::size_t cuts_of(std::size_t size) const { return std::max<std::size_t>(size / fragment_, 1); }

  void pass_on(Link& link, const Parcel& rest, Bytes head) const {
    const auto send = [&](const Parcel& part) {
      link.transmit(part.first_destination(), part, head);
    };
    const auto between_processes = [&](int cut, int end) {
      const Topology& topology = link.topology();
      const auto starts_process = [&](int position) {
        return position > 0 && position < end &&
               topology.process_of(pes_of(rest).at(position)) !=
                   topology.process_of(pes_of(rest).at(position - 1));
      };
      for (int distance = 0; distance < topology.pes_per_process(); ++distance) {
        if (starts_process(cut - distance)) return cut - distance;
        if (starts_process(cut + distance)) return cut + distance;
      }
      return topology.process_of(pes_of(rest).at(cut)) == topology.process_of(link.pe()) ? cut : 0;
    };
    if (shape_ == Pipeline::Shape::hypercube) {
      return detail::in_subcubes(rest, send, between_processes);
    }
    detail::in_even_slices(rest, shape_ == Pipeline::Shape::tree ? 2 : 1, send, between_processes);
  }

  void submit(Link& link, const Parcel& parcel) override {
    const Parcel rest = link.deliver(parcel);
    if (rest.count() == 0 || parcel.size() < 2 * fragment_) return pass_on(link, rest, {});
    const std::vector<SharedBytes> pieces = parcel.payload();
    Label label{.serial = serial_++, .pieces = pieces.size()};
    for (const SharedBytes& piece : pieces) label.fragments += cuts_of(piece.size());
    for (const SharedBytes& piece : pieces) {
      label.piece_size = piece.size();
      const std::size_t cuts = cuts_of(piece.size());
      for (label.position = 0; label.position < cuts; ++label.position) {
        const std::size_t start = label.position * fragment_;
        const SharedBytes slice =
            piece.slice(start, label.position + 1 == cuts ? piece.size() - start : fragment_);
        pass_on(link, rest.with_payload({&slice, 1}), std::as_bytes(std::span(&label, 1)));
      }
      ++label.piece;
    }
  }

  /// The fragment, in memory that lasts.
  SharedBytes keep(detail::Pe& pe, int from_pe, const Label& label, Piece& piece,
                   const detail::Body& fragment) const {
    const bool needs_joining = piece.fragments.size() > 1 && !pe.shares_process_with(from_pe);
    if (needs_joining) pe.transport.spend_relaying({.bytes = fragment.bytes.size()});
    // Simulated processes have one address space, which could not hold a copy for each.
    if (!needs_joining || pe.process.simulated) {
      return detail::keep_bytes(fragment.bytes, fragment.owner);
    }
    if (piece.whole.empty()) piece.whole = detail::allocate_bytes(label.piece_size);
    SharedBytes place = piece.whole.slice(label.position * fragment_, fragment.bytes.size());
    std::memcpy(detail::writable(place), fragment.bytes.data(), place.size());
    return place;
  }

  void receive(Link& link, int from_pe, Bytes head, std::span<const Parcel> parcels) override {
    if (head.empty()) return Strategy::receive(link, from_pe, head, parcels);
    const Parcel& fragment = parcels.front();
    Label label;
    std::memcpy(&label, head.data(), sizeof label);
    Assembly& assembly = assemblies_[{fragment.origin(), label.serial}];
    assembly.pieces.resize(label.pieces);
    Piece& piece = assembly.pieces[label.piece];
    piece.fragments.resize(cuts_of(label.piece_size));
    SharedBytes& kept = piece.fragments[label.position];
    kept = keep(channel_of(link).instance.pe, from_pe, label, piece,
                envelope_of(fragment).message.body);
    pass_on(link, link.onward(fragment).with_payload({&kept, 1}), head);
    if (++assembly.arrived < label.fragments) return;
    std::vector<SharedBytes> pieces;
    pieces.reserve(label.pieces);
    for (const Piece& each : assembly.pieces) pieces.push_back(join(each.fragments));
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
