// Everything that a PE needs to set up its part of a collection.
#pragma once

#include <cstdint>

#include "amulet/runtime/messages/key.hpp"
#include "amulet/runtime/objects/placement.hpp"

namespace amulet::detail {

enum class CollectionKind : std::uint8_t { array, group, node_group, chares };

struct CollectionSpec {
  std::uint64_t id = 0;
  std::uint64_t class_key = 0;  ///< Of the ClassEntry handler.
  CollectionKind kind = CollectionKind::array;
  Shape shape{};
  MapSpec map{};
  std::uint64_t bound_to = 0;  ///< The array whose locations it shares, or 0.
  int root = 0;                ///< The PE that orders its collectives.
};

/// The lone chares of one class form a collection that needs no creating.
inline constexpr std::uint64_t kChareBit = std::uint64_t{1} << 63;

}  // namespace amulet::detail
