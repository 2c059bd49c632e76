// The built-in strategies, as values for `via`.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "amulet/comlib/define.hpp"
#include "amulet/comlib/router.hpp"

namespace amulet::comlib {

/// One transmission for each destination PE, at once.
struct Direct {
  static std::unique_ptr<Strategy> make(Link& link);
};

/// Holds small messages, a bundle for each next hop. Relays bundle them again.
struct Streaming {
  Router router = Router::direct;
  std::size_t bytes = std::size_t{8} << 10;           ///< A bundle leaves at this size,
  Duration period = std::chrono::microseconds(1000);  ///< or after this long.
  std::size_t bypass = std::size_t{4} << 10;          ///< Larger messages go straight to their PE,
  int urgent = -1;                                    ///< as do those of this priority or less.

  void options(OptionList& list);
  std::unique_ptr<Strategy> make(Link& link) const;
};

/// Holds a round's messages until every source has called `end_round`, and then moves them in
/// stages, one bundle a link.
struct EachToMany {
  Router router = Router::staggered;
  Members sources{};       ///< By default, all of the collection that `via` was called on.
  Members destinations{};  ///< If given, PEs that are home to neither side relay nothing.
  Callback<> on_finish{};  ///< Called once a round, when its messages have all been run.
  std::size_t bytes = std::size_t{256} << 10;       ///< A bundle leaves early at this size,
  Duration period = std::chrono::milliseconds(50);  ///< or after this long.

  void options(OptionList& list);
  std::unique_ptr<Strategy> make(Link& link) const;
};

/// Each destination passes the message to the next.
struct Ring {
  static std::unique_ptr<Strategy> make(Link& link);
};

struct MultiRing {
  int rings = 2;

  void options(OptionList& list);
  std::unique_ptr<Strategy> make(Link& link) const;
};

/// A tree over the destinations.
struct Tree {
  int degree = 4;

  void options(OptionList& list);
  std::unique_ptr<Strategy> make(Link& link) const;
};

/// A tree over the destinations' hosts, and then one within each.
struct NodeTree {
  int degree = 4;

  void options(OptionList& list);
  std::unique_ptr<Strategy> make(Link& link) const;
};

/// The number of PEs that have the message doubles with each dimension.
struct Hypercube {
  static std::unique_ptr<Strategy> make(Link& link);
};

/// Cuts a large message into fragments, which are passed on as they arrive.
struct Pipeline {
  enum class Shape : std::uint8_t { tree, ring, hypercube };

  Shape shape = Shape::tree;  ///< The tree is binary.
  std::size_t fragment = std::size_t{64} << 10;

  void options(OptionList& list);
  std::unique_ptr<Strategy> make(Link& link) const;
};

/// Measures the network and the traffic, and picks among the others.
struct Auto {
  static std::unique_ptr<Strategy> make(Link& link);
};

}  // namespace amulet::comlib
