// The ids that this process's earlier jobs have used. A job numbers its own above them, so that a
// handle that has outlived its job names nothing in a later one.
#pragma once

#include <cstdint>

#include "amulet/runtime/machine/machine.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

struct UsedIds {
  /// Collective. What any process of the job has used.
  static UsedIds agree(Machine& machine);
  /// Adds what `pe` has used so far to this process's record.
  static void note(Pe& pe);

  void apply_to(Pe& pe) const;
  void merge(const UsedIds& other);

  std::uint32_t runs = 0;         ///< No job had this number, or a higher one.
  std::uint32_t collections = 0;  ///< The highest serial.
  std::uint64_t chares = 0;       ///< Above every chare's key.
};

}  // namespace amulet::detail
