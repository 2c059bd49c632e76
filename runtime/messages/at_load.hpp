// Registration that happens as a program or library is loaded, before any of its own globals.
#pragma once

namespace amulet::detail {

/// The earliest init_priority that programs may use. A global's initializer can thus run a job.
inline constexpr int kBeforeGlobals = 101;

/// Only an object of a class can have an init_priority.
struct AtLoad {
  explicit AtLoad(void (*action)()) { action(); }
};

/// Naming this has `Function(Arguments...)` called, once for each library at most.
template <auto Function, auto... Arguments>
[[gnu::init_priority(kBeforeGlobals)]] inline AtLoad at_load{[] { Function(Arguments...); }};

}  // namespace amulet::detail
