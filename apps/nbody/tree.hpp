// The Barnes-Hut tree, in chunks that can be fetched one by one.
//
// It is a binary tree that splits along the curve. The top chunk spans the pieces, each piece has a
// chunk for its trunk, and that links to the chunks that hold its particles.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "apps/nbody/gravity.hpp"

namespace nbody {

struct ChunkName {
  int piece = -1;
  int chunk = 0;
  friend bool operator==(const ChunkName&, const ChunkName&) = default;
};

/// The mass within a node.
struct Summary {
  void add(const Summary& other) {
    box.add(other.box);
    mass += other.mass;
    for (int d = 0; d < 3; ++d) moment[d] += other.moment[d];
  }

  CurveKey key = 0;  ///< Of its first particle.
  Box box;
  double mass = 0;
  Vector moment{};
};

/// Nodes lie in depth-first order. An inner node has no link and no sources.
struct Node {
  Source whole;
  double squared_reach = 0;  ///< A bucket that is no further away than this must open it.
  ChunkName link;
  std::uint32_t after = 0;  ///< The next node that is not below this one.
  std::uint16_t first_source = 0;
  std::uint16_t end_source = 0;
};

struct Chunk {
  /// Has `bucket` feel what is in this chunk, and adds to `links` the chunks that it must open.
  void pull_on(Bucket& bucket, std::vector<ChunkName>& links) const {
    for (std::size_t at = 0; at < nodes.size();) {
      const Node& node = nodes[at++];
      if (bucket.box().squared_distance_to(node.whole.position) > node.squared_reach) {
        bucket.feel(node.whole);
        at = node.after;
      } else if (node.link.piece >= 0) {
        links.push_back(node.link);
      } else {
        for (auto i = node.first_source; i < node.end_source; ++i) bucket.feel(sources[i]);
      }
    }
  }

  std::vector<Node> nodes;
  std::vector<Source> sources;
};

/// How many of `items`, which are sorted by key, come before the coarsest cut of space among them.
template <class Item>
std::size_t split_point(std::span<Item> items) {
  const CurveKey bit = std::bit_floor(items.front().key ^ items.back().key);
  if (bit == 0) return items.size() / 2;
  const auto is_before = [bit](const Item& item) { return (item.key & bit) == 0; };
  return std::ranges::partition_point(items, is_before) - items.begin();
}

/// Adds to `nodes` a tree over `items`, whose leaves have at most `most`. `fill(items, node)`
/// completes a leaf, and returns its summary.
template <class Item>
Summary grow(std::vector<Node>& nodes, std::span<const Item> items, std::size_t most, double theta,
             const auto& fill) {
  const std::size_t at = nodes.size();
  nodes.emplace_back();
  Summary summary;
  if (items.size() <= most) {
    summary = fill(items, nodes[at]);
  } else {
    const std::size_t cut = split_point(items);
    summary = grow(nodes, items.first(cut), most, theta, fill);
    summary.add(grow(nodes, items.subspan(cut), most, theta, fill));
  }
  Node& node = nodes[at];
  node.after = nodes.size();
  node.whole.mass = summary.mass;
  for (int d = 0; d < 3; ++d) node.whole.position[d] = summary.moment[d] / summary.mass;
  const double reach = theta == 0 ? Box::kFar : summary.box.longest_side() / theta;
  // Whatever theta is, no particle takes a node that holds itself for a point.
  node.squared_reach =
      std::max(std::min(reach, 1e100) * std::min(reach, 1e100),
               1.001 * summary.box.squared_distance_of_corner_from(node.whole.position));
  return summary;
}

/// Replaces `chunks` with those of a piece's sorted particles. The trunk comes first.
inline Summary build_piece(std::vector<Chunk>& chunks, std::span<const Particle> particles,
                           int piece, double mass, double theta) {
  constexpr std::size_t kMostInChunk = 256;
  constexpr std::size_t kMostInLeaf = 8;
  const auto fill_leaf = [&](std::span<const Particle> few, Node& leaf) {
    std::vector<Source>& sources = chunks.back().sources;
    Summary summary{.key = few.front().key};
    leaf.first_source = sources.size();
    for (const Particle& each : few) {
      const Vector& at = each.position;
      sources.push_back({at, mass});
      summary.add({0, {at, at}, mass, {mass * at[0], mass * at[1], mass * at[2]}});
    }
    leaf.end_source = sources.size();
    return summary;
  };
  const auto fill_link = [&](std::span<const Particle> some, Node& link) {
    link.link = {piece, static_cast<int>(chunks.size())};
    return grow(chunks.emplace_back().nodes, some, kMostInLeaf, theta, fill_leaf);
  };
  chunks.assign(1, {});
  if (particles.empty()) return {};
  std::vector<Node> trunk;
  const Summary summary = grow(trunk, particles, kMostInChunk, theta, fill_link);
  chunks.front().nodes = std::move(trunk);
  return summary;
}

/// From what `build_piece` gave for each piece, in order.
inline Chunk build_top(const std::vector<Summary>& summaries, double theta) {
  struct Occupied {
    CurveKey key;
    int piece;
  };
  std::vector<Occupied> pieces;
  for (int piece = 0; piece < std::ssize(summaries); ++piece) {
    if (summaries[piece].mass > 0) pieces.push_back({summaries[piece].key, piece});
  }
  Chunk top;
  grow<Occupied>(top.nodes, pieces, 1, theta, [&](std::span<const Occupied> one, Node& link) {
    link.link = {one.front().piece, 0};
    return summaries[one.front().piece];
  });
  return top;
}

}  // namespace nbody
