// An object as far as messages and the scheduler know it, and the record of whose code is running.
#pragma once

#include <cstdint>

#include "amulet/runtime/messages/handlers.hpp"
#include "amulet/runtime/messages/key.hpp"

namespace amulet::detail {

struct Actor {
  Key key;
  std::uint32_t pins = 0;  ///< Its live activities.
  std::uint32_t slot = 0;  ///< Its place in the list of its collection's objects on this PE.
};

struct Context {
  Actor* actor = nullptr;           ///< Null in main.
  const Handler* method = nullptr;  ///< Null between methods.
};

}  // namespace amulet::detail
