// The seam through which a communication strategy carries a proxy's messages between PEs.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "amulet/pup/pup.hpp"

namespace amulet::detail {

/// What `via` was given. Only the layer that owns strategies can read the bytes.
struct RouteSpec {
  std::string name;
  std::string kind;
  std::vector<std::byte> value;
  std::vector<std::byte> rounds;  ///< Empty if it has none.
};

/// Each distinct RouteSpec is stored once a process, for good, and travels by value.
class Route {
 public:
  Route() = default;
  explicit Route(RouteSpec spec);

  explicit operator bool() const { return slot_ != 0; }
  /// Small, and valid in this process only.
  std::uint32_t slot() const { return slot_; }
  /// These two take a lock. An id is never 0, and is the same in every process.
  const RouteSpec& spec() const;
  std::uint64_t id() const;

  friend auto operator<=>(const Route&, const Route&) = default;

  [[gnu::always_inline]] void pup(auto& p) {
    bool present = slot_ != 0;
    p | present;
    if (present) [[unlikely]] {
      p.aside([&](auto& copy) { carry(copy); });
    } else if (p.unpacking()) {
      slot_ = 0;
    }
  }

 private:
  void carry(Sizer& sizer) const;
  void carry(Packer& packer) const;
  void carry(Unpacker& unpacker);

  std::uint32_t slot_ = 0;
};

/// Stands for deliveries that a round waits for.
struct Receipt {
  std::uint64_t route = 0;  ///< Its id, or 0 if no round waits.
  std::uint64_t epoch = 0;
};

/// The running object has sent all of its messages for the route's present round.
void end_round(Route route);

}  // namespace amulet::detail
