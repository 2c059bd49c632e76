// The trees on which the members of a section combine their values.
//
// A tree's nodes are the homes of the members, which every PE can compute, so nothing is set up.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <vector>

#include "amulet/runtime/collectives/requests.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

class SectionTree {
 public:
  struct Node {
    int pe = 0;
    std::uint64_t members = 0;  ///< Of its subtree.
  };

  SectionTree(const Collection& collection, const SharedKeys& keys);

  /// The same for equal sections on every PE, and never 0.
  std::uint64_t id() const { return id_; }
  /// From the node on `home` to the root.
  std::vector<Node> path_from(int home) const;
  bool has_expired() const { return keys_.expired(); }

 private:
  std::weak_ptr<const std::vector<Key>> keys_;
  std::uint64_t id_;
  std::vector<Node> nodes_;  ///< By PE, in the layout of a heap.
};

/// Keeps each tree for as long as its section lives.
class SectionTrees final : public Service {
 public:
  explicit SectionTrees(Pe& /*pe*/) {}

  /// Valid until the next call.
  const SectionTree& of(const Collection& collection, const SharedKeys& keys);

 private:
  boost::unordered_flat_map<const void*, SectionTree> trees_;
  std::size_t prune_at_ = 0;
};

}  // namespace amulet::detail
