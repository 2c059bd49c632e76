// Part, one PE's share of the vertices, and the two algorithms. Both send a great many tiny
// messages, which the streaming strategy bundles.
#pragma once

#include <algorithm>
#include <amulet/amulet.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <span>
#include <vector>

#include "apps/graph/edge.hpp"
#include "apps/graph/edge_file.hpp"

namespace graph {

struct Counts {
  std::uint64_t vertices = 0;
  std::uint64_t edges = 0;
  std::uint64_t components = 0;
  std::uint64_t triangles = 0;
};

struct Parsed {
  std::uint64_t edges = 0;
  std::string mistake;
};

/// Each phase must have fallen quiet before the next starts: `parse` or `generate`, then
/// `drop_repeats`, `walk_edges` and `find_triangles`.
class Part : public amulet::Branch<Part> {
 public:
  amulet::Task<Parsed> parse(Lines lines, Layout layout) {
    std::vector<Edge> edges;
    try {
      edges = parse_edges(lines, layout);
    } catch (const BadFile& bad) {
      co_return {.mistake = bad.what()};
    }
    for (const Edge& edge : edges) {
      scatter(edge);
      co_await amulet::throttle();
    }
    co_return {.edges = edges.size()};
  }

  amulet::Task<> generate(Rmat rmat) {
    for (std::uint64_t number = my_index(); number < rmat.edges(); number += pes_) {
      scatter(rmat.edge(number));
      co_await amulet::throttle();
    }
  }

  void drop_repeats() {
    for (auto& [id, vertex] : vertices_) {
      std::vector<Id>& all = vertex.neighbours;
      std::ranges::sort(all);
      all.erase(std::unique(all.begin(), all.end()), all.end());
      std::erase(all, id);
      vertex.degree = all.size();
      vertex.parent = id;
    }
  }

  /// Joins the two ends of each edge, and tells each the other's degree.
  amulet::Task<> walk_edges() {
    for (auto& [id, vertex] : vertices_) {
      for (const Id other : std::exchange(vertex.neighbours, {})) {
        if (other < id) join(id, other);
        owner(other).send<&Part::meet>(other, id, vertex.degree);
        co_await amulet::throttle();
      }
    }
  }

  /// A triangle is counted from its least busy corner, so a hub's long list goes nowhere.
  amulet::Task<> find_triangles() {
    std::vector<int> pes;
    for (const auto& [id, vertex] : vertices_) {
      if (vertex.busier.size() < 2) continue;
      pes.clear();
      for (const Id other : vertex.busier) pes.push_back(pe_of(other));
      std::ranges::sort(pes);
      pes.erase(std::unique(pes.begin(), pes.end()), pes.end());
      for (const int pe : pes) parts_[pe].send<&Part::close_triangles>(vertex.busier);
      co_await amulet::throttle();
    }
  }

  Counts counts() const {
    Counts counts{.vertices = vertices_.size(), .triangles = triangles_};
    for (const auto& [id, vertex] : vertices_) {
      counts.edges += vertex.busier.size();
      if (vertex.parent == id) ++counts.components;
    }
    return counts;
  }

 private:
  struct Vertex {
    Id parent = 0;  ///< A smaller vertex of its component, or itself if none is known.
    std::uint64_t degree = 0;
    std::vector<Id> neighbours;
    std::vector<Id> busier;  ///< The neighbours of greater degree, with ties settled by id.
  };

  int pe_of(Id id) const { return static_cast<int>(id % pes_); }
  amulet::Proxy<Part> owner(Id id) const { return parts_[pe_of(id)]; }

  /// Scrambled ids spread evenly over the PEs, and keep the trees of `join` shallow.
  void scatter(const Edge& edge) const {
    const Id a = scramble(edge.from);
    const Id b = scramble(edge.to);
    owner(a).send<&Part::add_neighbour>(a, b);
    owner(b).send<&Part::add_neighbour>(b, a);
  }
  void add_neighbour(Id id, Id other) { vertices_[id].neighbours.push_back(other); }

  /// Union-find with no locks or rounds, for `smaller` < `id`. The vertex keeps the smaller of two
  /// parents, and has the larger joined to it. Ids only fall, so this ends, in any order.
  void join(Id id, Id smaller) {
    Id& parent = vertices_.at(id).parent;
    const Id larger = std::max(parent, smaller);
    parent = std::min(parent, smaller);
    if (larger != id && larger != parent) owner(larger).send<&Part::join>(larger, parent);
  }

  void meet(Id id, Id other, std::uint64_t degree) {
    Vertex& vertex = vertices_.at(id);
    if (std::pair(degree, other) > std::pair(vertex.degree, id)) vertex.busier.push_back(other);
  }

  /// Counts the edges from this PE's vertices among `corners` to the others.
  void close_triangles(std::span<const Id> corners) {
    corners_.clear();
    corners_.insert(corners.begin(), corners.end());
    for (const Id id : corners) {
      if (pe_of(id) != pe_) continue;
      for (const Id other : vertices_.at(id).busier) triangles_ += corners_.count(other);
    }
  }

  int pe_ = amulet::my_pe();
  int pes_ = amulet::num_pes();
  amulet::Group<Part> parts_ = my_array().via("edges", amulet::comlib::Streaming{});
  boost::unordered_flat_map<Id, Vertex> vertices_;
  boost::unordered_flat_set<Id> corners_;  ///< Kept for its memory.
  std::uint64_t triangles_ = 0;
};

}  // namespace graph
