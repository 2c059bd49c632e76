// How much of the calling thread's stack is left, for recursion whose depth the user decides.
#pragma once

#include <cstddef>
#include <cstdint>

namespace amulet::detail {

/// A stack grows from `top` down to `bottom`. Both are 0 if the system does not tell.
struct StackBounds {
  /// Whether the caller's frame lies in the lowest `bytes`. It is false on any other stack, such as
  /// a fiber's.
  [[gnu::always_inline]] bool has_less_than(std::size_t bytes) const {
    return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) - bottom < bytes;
  }

  std::uintptr_t bottom = 0;
  std::uintptr_t top = 0;
};

/// A thread's first call asks the system, and is not safe in a signal handler.
StackBounds this_threads_stack();

}  // namespace amulet::detail
