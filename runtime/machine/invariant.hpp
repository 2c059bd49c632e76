// Checks of the runtime's own invariants, which only test builds carry out.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace amulet::detail {

#ifdef AMULET_CHECK_INVARIANTS
inline constexpr bool kCheckInvariants = true;
#else
inline constexpr bool kCheckInvariants = false;
#endif

/// Aborts a test build unless `holds`. `claim` states the invariant, as a sentence. Other builds
/// still evaluate `holds` if it has side effects, so keep it to loads and comparisons.
[[gnu::always_inline]] inline void invariant(bool holds, const char* claim) {
  if (kCheckInvariants && !holds) {
    std::fprintf(stderr, "amulet: an invariant of the runtime is broken: %s\n", claim);
    std::abort();
  }
}

}  // namespace amulet::detail
