// What `auto` expects each kind to take, in seconds, before it has timed it.
//
// A time is the longer of the path over the wire and the work that PEs who share a CPU add up to.
#pragma once

#include <cstddef>
#include <vector>

#include "amulet/comlib/internal/carrier.hpp"
#include "amulet/comlib/router.hpp"

namespace amulet::detail {

/// The machine, as one PE sees it.
struct Conditions {
  /// With `measure` it starts measurements. Until any are back, it assumes a fast network.
  Conditions(comlib::Link& link, bool measure);

  const Topology& topology;
  double pes_per_cpu;
  comlib::Costs far;        ///< To another host, or to any PE if there is only one.
  comlib::Costs near;       ///< Within a host.
  double cpu_per_byte = 0;  ///< To send a byte far, and to receive it.
};

/// Whether all the PEs reach each other through shared memory, where relaying cannot pay.
bool is_all_shared_memory(const Pe& pe);

/// These take one message to `shape.pes` others.
double plain_multicast_time(const Conditions& conditions, const MulticastShape& shape);
double tree_time(const Conditions& conditions, const MulticastShape& shape, int degree);
double node_tree_time(const Conditions& conditions, const MulticastShape& shape, int degree);
double hypercube_time(const Conditions& conditions, const MulticastShape& shape);
/// `degree` is 1 for a ring.
double pipeline_time(const Conditions& conditions, const MulticastShape& shape, int degree,
                     std::size_t fragment);

/// What a PE sends in a round or in a burst.
struct Scatter {
  /// Large messages gain nothing from being combined, on any network.
  bool depends_on_network() const { return load.bytes <= (32 << 10) * load.messages; }

  Load load;
  double pes = 0;   ///< How many others it is for.
  double runs = 0;  ///< Stretches of messages to one PE.
};

/// Every PE sends the same, over a router.
class RoutedModel {
 public:
  struct Bundling {
    std::size_t bytes = 0;   ///< The most in one transmission.
    double flush_bytes = 0;  ///< In a stream, all bundles leave each time that so much was sent.
    bool marked = false;     ///< Each stage uses all its links.
    bool staggered = true;   ///< Otherwise the program's order may pile them up on one receiver.
  };

  RoutedModel(comlib::Router router, const Topology& topology, const Bundling& bundling);

  double time(const Conditions& conditions, const Scatter& traffic) const;
  /// Whether the two take the same hops, as many routers do on few PEs.
  bool has_shape_of(const RoutedModel& other) const { return stages_ == other.stages_; }

 private:
  struct Stage {
    double far = 0;  ///< The busiest PE's links.
    double near = 0;
    double served = 1;  ///< The PEs whose loads it carries.
    friend bool operator==(const Stage&, const Stage&) = default;
  };

  std::vector<Stage> stages_;
  Bundling bundling_;
};

}  // namespace amulet::detail
