// Moments in the runtime that a tracer may record.
#pragma once

#include <cstdint>

namespace amulet::detail {

struct Tracepoint {
  enum class Kind : std::uint8_t {
    bundle,       ///< A packet goes to the transport.
    unbundle,     ///< One has come from it.
    relay,        ///< A strategy passes bytes on.
    migration,    ///< An object leaves.
    scope_begun,  ///< At its home. `bytes` is its serial.
    scope_ended,
    idle,  ///< The PE has found nothing to do.
    busy,  ///< It has work again.
  };

  Kind kind;
  int peer = 0;
  std::uint64_t bytes = 0;
};

class Tracer {
 public:
  virtual void trace(const Tracepoint& point) = 0;

 protected:
  ~Tracer() = default;
};

}  // namespace amulet::detail
