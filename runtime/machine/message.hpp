// A message as the layers above see it: borrowed while it runs, or owned while it waits.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "amulet/runtime/machine/shared_bytes.hpp"

namespace amulet::detail {

/// A handler's position in the sorted table that every process builds alike.
using HandlerId = std::uint16_t;

/// Wherever a body lies, it starts at a multiple of this.
inline constexpr std::size_t kBodyAlignment = 16;
/// A message up to this size is copied into its lane. A longer one is too only on its way to
/// another process, where a copy cannot be avoided.
inline constexpr std::size_t kInlineBytes = std::size_t{8} * 1024;

/// Shares `bytes` with their owner if they have one, and otherwise copies them.
SharedBytes keep_bytes(Bytes bytes, Blob* owner);

/// A method's packed arguments, borrowed.
struct Body {
  Bytes bytes;                           ///< Aligned to 16.
  Blob* owner = nullptr;                 ///< Set if `bytes` can be kept without a copy.
  std::span<const SharedBytes> parts{};  ///< Large arguments that stayed in their own memory.

  std::size_t size() const {
    std::size_t total = bytes.size();
    for (const SharedBytes& part : parts) total += part.size();
    return total;
  }
};

struct OwnedBody {
  OwnedBody() = default;
  explicit OwnedBody(const Body& body)
      : bytes(keep_bytes(body.bytes, body.owner)), parts(body.parts.begin(), body.parts.end()) {}

  Body view() const { return {bytes.bytes(), owner_of(bytes), parts}; }

  SharedBytes bytes;
  std::vector<SharedBytes> parts;
};

/// What makes a piece of work part of a `finish`. It is counted once where it is issued, and once
/// where it is redeemed; whoever only keeps or forwards the work passes it on unchanged.
struct Ticket {
  std::uint64_t scope = 0;  ///< 0 for work outside any scope.
  std::uint64_t generation = 0;

  explicit operator bool() const { return scope != 0; }
  friend auto operator<=>(const Ticket&, const Ticket&) = default;
};

struct Message {
  /// `index` has this many bits.
  static constexpr int kIndexBits = 24;

  HandlerId handler = 0;
  /// Runs on arrival, even while the job ends, and does not count against quiescence.
  bool control = false;
  /// With `target`, whatever the handler needs to find its receiver. For a message to an object,
  /// these two are its collection's alias and its key's code.
  std::uint32_t index = 0;
  std::uint64_t target = 0;
  int priority = 0;
  int from = 0;            ///< The PE of the last hop. Set on arrival.
  std::uint64_t mark = 0;  ///< An observer's, to recognize the message when it arrives.
  Bytes head{};            ///< The runtime's own fields.
  Body body{};
  Ticket ticket{};

  std::size_t size() const { return head.size() + body.size(); }
};

/// A message that owns its bytes.
class OwnedMessage {
 public:
  explicit OwnedMessage(const Message& message)
      : message_(message), head_(keep_bytes(message.head, nullptr)), body_(message.body) {
    message_.head = head_.bytes();
    message_.body = body_.view();
  }
  OwnedMessage(OwnedMessage&&) = default;
  OwnedMessage& operator=(OwnedMessage&&) = default;

  const Message& message() const { return message_; }
  /// Roughly the memory that it holds.
  std::size_t footprint() const { return sizeof(OwnedMessage) + message_.size(); }

 private:
  Message message_;
  SharedBytes head_;
  OwnedBody body_;
};

}  // namespace amulet::detail
