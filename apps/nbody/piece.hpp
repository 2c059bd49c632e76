// A stretch of the curve: its particles, its part of the tree, and their walk through the rest.
#pragma once

#include <amulet/moving.hpp>
#include <amulet/process.hpp>
#include <tuple>
#include <utility>
#include <vector>

#include "apps/nbody/tree.hpp"

namespace nbody {

inline constexpr double kTimeStep = 1.0 / 128;

struct Model {
  std::int64_t particles = 100'000;
  double theta = 0.5;
  double mass() const { return 1 / static_cast<double>(particles); }
};

/// A key, and the work of the particles that it stands for.
using Sample = std::pair<CurveKey, std::int64_t>;
using Chunks = amulet::Cache<ChunkName, Chunk>;

class Piece : public amulet::Element<Piece> {
 public:
  Piece() = default;
  Piece(Model model, Chunks cache) : model_(model), cache_(cache) {
    for (std::int64_t id = my_index(); id < model.particles; id += count()) {
      particles_.push_back(plummer_particle(id));
    }
  }

  /// The first half of a leapfrog step. Returns where the particles then are.
  Box drift(double time) {
    kick(time / 2);
    Box box;
    for (Particle& each : particles_) {
      for (int d = 0; d < 3; ++d) each.position[d] += time * each.velocity[d];
      box.add({each.position, each.position});
    }
    return box;
  }

  /// The sort's first phase. Pieces sample at different offsets, as at first they all look alike.
  std::vector<Sample> sample(const Box& world) {
    constexpr std::int64_t kSamples = 32;
    std::int64_t total = 0;
    for (Particle& each : particles_) {
      each.key = key_of(each.position, world);
      total += each.work;
    }
    sort_particles();
    const std::int64_t stride = (total / kSamples) + 1;
    std::int64_t since = stride * my_index() / count();
    std::vector<Sample> samples;
    for (const Particle& each : particles_) {
      for (since += each.work; since >= stride; since -= stride) {
        samples.emplace_back(each.key, stride);
      }
    }
    return samples;
  }

  /// Its second: piece `i` gets the keys from `cuts[i - 1]` up to `cuts[i]`.
  void trade(std::span<const CurveKey> cuts) {
    const std::vector<Particle> all = std::exchange(particles_, {});
    for (auto first = all.begin(); first != all.end();) {
      const auto cut = std::ranges::upper_bound(cuts, first->key);
      const auto end = cut == cuts.end()
                           ? all.end()
                           : std::ranges::lower_bound(first, all.end(), *cut, {}, &Particle::key);
      my_array()[static_cast<int>(cut - cuts.begin())].send<&Piece::take>(std::span(first, end));
      first = end;
    }
  }
  void take(std::span<const Particle> some) {
    arrived_.insert(arrived_.end(), some.begin(), some.end());
  }

  Summary build() {
    particles_ = std::exchange(arrived_, {});
    particles_.shrink_to_fit();
    sort_particles();
    if (!particles_.empty()) {
      const auto [x, y, z] = particles_[particles_.size() / 2].position;
      amulet::set_position({x, y, z});
    }
    return build_piece(chunks_, particles_, my_index(), model_.mass(), model_.theta);
  }
  Chunk chunk(int number) const { return chunks_[number]; }

  /// Finds the forces, and ends the leapfrog step.
  amulet::Task<> accelerate(amulet::Shared<Chunk> top, double time) {
    std::vector<std::span<Particle>> left{particles_};
    while (!particles_.empty() && !left.empty()) {
      const std::span<Particle> next = left.back();
      left.pop_back();
      if (next.size() <= Bucket::kMost) {
        co_await walk(next, *top);
        co_await amulet::yield();  // Other PEs wait for chunks.
      } else {
        const std::size_t cut = split_point(next);
        left.push_back(next.subspan(cut));
        left.push_back(next.first(cut));
      }
    }
    kick(time / 2);
  }

  double energy() const {
    double sum = 0;
    for (const Particle& each : particles_) sum += squared(each.velocity) + each.potential;
    return model_.mass() * sum / 2;
  }

  /// Those with an id under `limit`, which are as random as any.
  std::vector<Particle> probes(std::int64_t limit) const {
    std::vector<Particle> some;
    for (const Particle& each : particles_) {
      if (each.id < limit) some.push_back(each);
    }
    return some;
  }
  /// What this piece's particles add to each probe's acceleration, by direct summation.
  std::vector<Vector> pull_directly(std::vector<Particle> probes) const {
    for (std::span<Particle> rest = probes; !rest.empty();) {
      const std::size_t size = std::min(rest.size(), Bucket::kMost);
      Bucket bucket(rest.first(size));
      for (const Particle& each : particles_) bucket.feel({each.position, model_.mass()});
      bucket.settle(0);
      rest = rest.subspan(size);
    }
    std::vector<Vector> pulls;
    pulls.reserve(probes.size());
    for (const Particle& probe : probes) pulls.push_back(probe.acceleration);
    return pulls;
  }

  void pup(auto& p) { p | model_ | cache_ | particles_ | arrived_ | chunks_; }

 private:
  int count() const { return my_array().shape(); }

  void kick(double time) {
    for (Particle& each : particles_) {
      for (int d = 0; d < 3; ++d) each.velocity[d] += time * each.acceleration[d];
    }
  }

  /// The order of arrival must not decide how sums are rounded.
  void sort_particles() {
    std::ranges::sort(particles_, {},
                      [](const Particle& each) { return std::pair(each.key, each.id); });
  }

  amulet::Task<> walk(std::span<Particle> particles, const Chunk& top) const {
    const auto urgently = my_array().with(amulet::Priority{-1});
    Bucket bucket(particles);
    std::vector<ChunkName> links;
    top.pull_on(bucket, links);
    while (!links.empty()) {
      const ChunkName name = links.back();
      links.pop_back();
      if (name.piece == my_index()) {
        chunks_[name.chunk].pull_on(bucket, links);
      } else {
        const auto fetch = [&] { return urgently[name.piece].call<&Piece::chunk>(name.chunk); };
        (co_await cache_.get(name, fetch)).pull_on(bucket, links);
      }
    }
    bucket.settle(model_.mass());
  }

  Model model_;
  Chunks cache_;
  std::vector<Particle> particles_;
  std::vector<Particle> arrived_;
  std::vector<Chunk> chunks_;
};

}  // namespace nbody
