// The head of a message to an object whose address does not fit the short header.
#pragma once

#include <cstdint>

#include "amulet/runtime/machine/message.hpp"
#include "amulet/runtime/messages/key.hpp"

namespace amulet::detail {

struct Forwarding {
  static constexpr int kNoOrigin = -1;

  /// Reads the address of a message in either form.
  static Forwarding of(const Message& message) {
    Forwarding forwarding{.key = Key(message.index)};
    if (message.head.empty()) return forwarding;
    Unpacker unpacker(message.head);
    unpacker | forwarding.key | forwarding.stamp | forwarding.origin;
    forwarding.rest = message.head.last(unpacker.remaining());
    return forwarding;
  }

  /// For sizing and packing only.
  void pup(auto& p) {
    p | key | stamp | origin;
    if constexpr (!std::is_same_v<decltype(p), Unpacker&>) p.raw(rest.data(), rest.size());
  }

  Key key;
  std::uint64_t stamp = 0;  ///< Of the record by which its home last sent it on, or 0.
  int origin = kNoOrigin;   ///< Set once it has been forwarded.
  Bytes rest{};             ///< The handler's own fields.
};

}  // namespace amulet::detail
