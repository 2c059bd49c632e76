// What a callback calls, without its types.
#pragma once

#include <cstdint>

#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/objects/delivery.hpp"

namespace amulet::detail {

struct Target {
  enum class Kind : std::uint8_t { none, promise, object, collection };

  Kind kind = Kind::none;
  std::uint64_t method_key = 0;  ///< A key and not an id, so that it outlives this build.
  Address address{};
  Reply promise{};

  friend bool operator==(const Target&, const Target&) = default;

  /// Moves from this, as `Address::take` does.
  Target take() { return {kind, method_key, address.take(), promise}; }
  /// Throws if there is no target.
  void fire(const Body& arguments) const;
};

}  // namespace amulet::detail
