// An object as far as messages and the scheduler know it, and the record of whose code is running.
#pragma once

#include <cstdint>

#include "amulet/runtime/messages/handlers.hpp"
#include "amulet/runtime/messages/key.hpp"

namespace amulet::detail {

struct Actor {
  /// Its place in the list of its collection's objects on this PE.
  std::uint32_t slot() const { return slot_and_flag / 2; }
  void set_slot(std::uint32_t slot) { slot_and_flag = (2 * slot) + (slot_and_flag % 2); }
  bool pending_destroy() const { return slot_and_flag % 2 != 0; }
  void set_pending_destroy() { slot_and_flag += pending_destroy() ? 0 : 1; }

  Key key;
  std::uint32_t pins = 0;  ///< Its live activities.
  /// No bit-field, as a store of one byte would stall the next load of the word.
  std::uint32_t slot_and_flag = 0;
};

struct Context {
  Actor* actor = nullptr;           ///< Null in main.
  const Handler* method = nullptr;  ///< Null between methods.
};

}  // namespace amulet::detail
