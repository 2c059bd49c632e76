// The end of an anchor, which an object shares with the Holds on it.
#pragma once

#include <functional>

namespace amulet::detail {

struct Object;

/// An anchor's deleter. It runs once the object has left and the last Hold has let go.
struct AnchorEnd {
  void operator()(Object** anchor) const {
    delete anchor;
    if (sequel) sequel();
  }

  std::function<void()> sequel;  ///< Must not throw.
};

}  // namespace amulet::detail
