// The strategies that pass a whole message on at once: direct, rings, trees and the hypercube.
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>

#include "amulet/comlib/strategies.hpp"
#include "amulet/comlib/strategies/no_strategy.hpp"
#include "amulet/comlib/strategies/shapes.hpp"

namespace amulet::comlib {
namespace {

auto to_its_first(Link& link) {
  return [&link](const Parcel& part) { link.transmit(part.first_destination(), part); };
}

/// A ring is a tree of degree 1, and several rings are one that forks only at the origin.
class TreeStrategy final : public detail::Carrier {
 public:
  TreeStrategy(int at_origin, int degree) : at_origin_(at_origin), degree_(degree) {}

 private:
  void submit(Link& link, const Parcel& parcel) override {
    detail::in_even_slices(link.deliver(parcel),
                           parcel.origin() == link.pe() ? at_origin_ : degree_, to_its_first(link));
  }

  int at_origin_;
  int degree_;
};

class NodeTreeStrategy final : public detail::Carrier {
 public:
  explicit NodeTreeStrategy(int degree) : degree_(degree) {}

 private:
  static constexpr int kThisHost = -1;

  void submit(Link& link, const Parcel& parcel) override {
    const Topology& topology = link.topology();
    const Parcel rest = link.deliver(parcel);
    boost::unordered_flat_map<int, std::int64_t> ranks;  // Of the other hosts.
    for (const int pe : rest.destinations()) {
      const int host = topology.host_of(pe);
      if (host != topology.host_of(link.pe())) ranks.try_emplace(host, ranks.size());
    }
    const auto branch_of = [&](int pe) {
      const auto rank = ranks.find(topology.host_of(pe));
      if (rank == ranks.end()) return kThisHost;
      return static_cast<int>(rank->second * degree_ / std::ssize(ranks));
    };
    Parcel local;
    rest.split(branch_of, [&](int branch, const Parcel& part) {
      if (branch == kThisHost) {
        local = part;
      } else {
        to_its_first(link)(part);
      }
    });
    detail::in_even_slices(local, degree_, to_its_first(link));
  }

  int degree_;
};

class HypercubeStrategy final : public detail::Carrier {
  void submit(Link& link, const Parcel& parcel) override {
    detail::in_subcubes(link.deliver(parcel), to_its_first(link));
  }
};

constexpr int kMostBranches = 1 << 20;

}  // namespace

std::unique_ptr<Strategy> Direct::make(Link& /*link*/) {
  return std::make_unique<detail::DirectCarrier>();
}

std::unique_ptr<Strategy> Ring::make(Link& /*link*/) {
  return std::make_unique<TreeStrategy>(1, 1);
}

void MultiRing::options(OptionList& list) {
  list.number("rings", rings, 1, kMostBranches, "the number of chains");
}

std::unique_ptr<Strategy> MultiRing::make(Link& /*link*/) const {
  return std::make_unique<TreeStrategy>(rings, 1);
}

void Tree::options(OptionList& list) {
  list.number("degree", degree, 1, kMostBranches, "the most children of a PE");
}

std::unique_ptr<Strategy> Tree::make(Link& /*link*/) const {
  return std::make_unique<TreeStrategy>(degree, degree);
}

void NodeTree::options(OptionList& list) {
  list.number("degree", degree, 1, kMostBranches, "the most children of a host, and within one");
}

std::unique_ptr<Strategy> NodeTree::make(Link& /*link*/) const {
  return std::make_unique<NodeTreeStrategy>(degree);
}

std::unique_ptr<Strategy> Hypercube::make(Link& /*link*/) {
  return std::make_unique<HypercubeStrategy>();
}

}  // namespace amulet::comlib
