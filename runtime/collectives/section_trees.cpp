// Computes and caches the trees of sections.
#include "amulet/runtime/collectives/section_trees.hpp"

#include <algorithm>
#include <map>

namespace amulet::detail {
namespace {

constexpr std::size_t kSectionTreeWidth = 4;

std::size_t parent_node(std::size_t node) { return (node - 1) / kSectionTreeWidth; }

}  // namespace

SectionTree::SectionTree(const Collection& collection, const SharedKeys& keys)
    : keys_(keys), id_(hash_bytes(pack(*keys)) | 1) {
  std::map<int, std::uint64_t> by_home;
  for (const Key& key : *keys) ++by_home[collection.locations->home_of(key)];
  for (const auto& [pe, members] : by_home) nodes_.push_back({pe, members});
  for (std::size_t i = nodes_.size() - 1; i > 0; --i) {
    nodes_[parent_node(i)].members += nodes_[i].members;
  }
}

std::vector<SectionTree::Node> SectionTree::path_from(int home) const {
  std::size_t node = std::ranges::lower_bound(nodes_, home, {}, &Node::pe) - nodes_.begin();
  std::vector<Node> path{nodes_[node]};
  while (node != 0) {
    node = parent_node(node);
    path.push_back(nodes_[node]);
  }
  return path;
}

const SectionTree& SectionTrees::of(const Collection& collection, const SharedKeys& keys) {
  const auto found = trees_.find(keys.get());
  if (found != trees_.end() && !found->second.has_expired()) return found->second;
  if (trees_.size() >= prune_at_) {
    boost::unordered::erase_if(trees_, [](const auto& each) { return each.second.has_expired(); });
    prune_at_ = 2 * trees_.size();
  }
  return trees_.insert_or_assign(keys.get(), SectionTree(collection, keys)).first->second;
}

}  // namespace amulet::detail
