// The seam through which load balancing learns who sends to whom.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "amulet/runtime/messages/key.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

class TalkListener {
 public:
  /// Whatever is running sends `bytes` to each of these members, by whichever strategy.
  virtual void heard(std::uint64_t collection, std::span<const Key> keys, std::size_t bytes) = 0;

 protected:
  ~TalkListener() = default;
};

/// A listener must forbid sending shortcuts, which do not come here.
struct TalkTap final : Service {
  explicit TalkTap(Pe& /*pe*/) {}

  void tell(std::uint64_t collection, std::span<const Key> keys, std::size_t bytes) const {
    if (listener != nullptr) listener->heard(collection, keys, bytes);
  }

  TalkListener* listener = nullptr;
};

}  // namespace amulet::detail
