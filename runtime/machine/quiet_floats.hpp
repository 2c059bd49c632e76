// Keeps the runtime's own arithmetic from tripping the floating-point traps that a user has set.
#pragma once

#include <cfenv>

namespace amulet::detail {

/// While it lives, this thread's traps are off, and any flag that is raised is forgotten at its
/// end. It takes some tens of nanoseconds. A coroutine must not suspend in its scope.
class QuietFloats {
 public:
  QuietFloats() { std::feholdexcept(&users_); }
  QuietFloats(const QuietFloats&) = delete;
  QuietFloats& operator=(const QuietFloats&) = delete;
  ~QuietFloats() { std::fesetenv(&users_); }

 private:
  std::fenv_t users_{};
};

}  // namespace amulet::detail
