// How a message is laid out in a ring, a bundle or a PE's run queue.
//
//   word    size:18 flags:6 index:24 handler:16    written last; 0 where no record is yet
//   target  64 bits
//   (long records only) priority, head size, mark, then the head, padded to 16
//   (within a scope only) ticket
//   body, padded to 16
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "amulet/runtime/machine/message.hpp"

namespace amulet::detail::record {

inline constexpr std::size_t kHeaderBytes = 16;

inline constexpr std::uint64_t kSizeMask = (std::uint64_t{1} << 18) - 1;
inline constexpr std::uint64_t kLong = std::uint64_t{1} << 18;
inline constexpr std::uint64_t kControl = kLong << 1;
inline constexpr std::uint64_t kHeadOutside = kLong << 2;  ///< In its packet's last part.
inline constexpr std::uint64_t kBodyOutside = kLong << 3;  ///< In the part before any head.
/// No record, but a note of the container's own. By itself: go on in the next stretch of memory.
inline constexpr std::uint64_t kMarker = kLong << 4;
inline constexpr std::uint64_t kScoped = kLong << 5;
inline constexpr std::uint64_t kFlagMask = kLong * 63;

/// The `handler` of a record that was taken out of turn, which its reader is to pass over.
inline constexpr HandlerId kTaken = 0xfffe;
/// The `handler` of a packet's only record, whose target is credit for the sender's window.
inline constexpr HandlerId kCredit = 0xffff;

/// Follows the header of a long record.
struct Extension {
  std::int32_t priority;
  std::uint32_t head_size;
  std::uint64_t mark;
};

constexpr std::size_t padded(std::size_t size) { return (size + 15) & ~std::size_t{15}; }
constexpr std::size_t size_of(std::uint64_t word) { return word & kSizeMask; }
constexpr std::uint32_t index_in(std::uint64_t word) { return (word >> 24) & 0xffffffU; }
constexpr HandlerId handler_in(std::uint64_t word) { return word >> 48; }

constexpr std::uint64_t word_of(std::size_t size, std::uint32_t index, HandlerId handler) {
  return size | (std::uint64_t{index} << 24) | (std::uint64_t{handler} << 48);
}

inline std::atomic_ref<std::uint64_t> word_at(const std::byte* where) {
  return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(const_cast<std::byte*>(where)));
}

inline std::uint64_t target_at(const std::byte* record) {
  std::uint64_t target = 0;
  std::memcpy(&target, record + sizeof target, sizeof target);
  return target;
}

constexpr bool is_long(const Message& message) {
  return message.priority != 0 || message.mark != 0 || !message.head.empty();
}

/// The bytes of a record with these of kLong and kScoped, up to where its body starts.
template <std::uint64_t Flags>
constexpr std::size_t body_offset_as(const Message& message) {
  return kHeaderBytes +
         ((Flags & kLong) != 0 ? sizeof(Extension) + padded(message.head.size()) : 0) +
         ((Flags & kScoped) != 0 ? sizeof(Ticket) : 0);
}

constexpr std::size_t body_offset(const Message& message) {
  return (is_long(message) ? body_offset_as<kLong>(message) : kHeaderBytes) +
         (message.ticket.scope != 0 ? sizeof(Ticket) : 0);
}

/// Of a scoped record, whose body starts at `body`.
inline Ticket ticket_before(const std::byte* body) {
  Ticket ticket;
  std::memcpy(&ticket, body - sizeof ticket, sizeof ticket);
  return ticket;
}

/// Most heads are keys of one or two words, for which a call of memcpy would cost more than the
/// copy.
constexpr bool is_two_words(std::size_t size) { return size - 8 <= 8; }

/// Writes everything but the word and the body, and returns the word.
template <std::uint64_t Flags>
[[gnu::always_inline]] inline std::uint64_t write_front_as(std::byte* out, const Message& message,
                                                           std::size_t body_size) {
  const std::size_t offset = body_offset_as<Flags>(message);
  const std::uint64_t word = word_of(offset + body_size, message.index, message.handler);
  std::memcpy(out + sizeof word, &message.target, sizeof message.target);
  if constexpr ((Flags & kScoped) != 0) {
    // Word by word, which keeps `message` in registers.
    const std::uint64_t scope = message.ticket.scope;
    const std::uint64_t generation = message.ticket.generation;
    std::memcpy(out + offset - sizeof(Ticket), &scope, sizeof scope);
    std::memcpy(out + offset - sizeof generation, &generation, sizeof generation);
  }
  if constexpr ((Flags & kLong) != 0) {
    const Bytes head = message.head;
    const Extension extension{message.priority, static_cast<std::uint32_t>(head.size()),
                              message.mark};
    std::memcpy(out + kHeaderBytes, &extension, sizeof extension);
    out += kHeaderBytes + sizeof extension;
    if (is_two_words(head.size())) {
      std::memcpy(out, head.data(), 8);
      std::memcpy(out + head.size() - 8, head.data() + head.size() - 8, 8);
    } else if (!head.empty()) {
      std::memcpy(out, head.data(), head.size());
    }
  }
  return word | Flags | (message.control ? kControl : 0);
}

std::uint64_t write_scoped_front(std::byte* out, const Message& message, std::size_t body_size);

[[gnu::always_inline]] inline std::uint64_t write_front(std::byte* out, const Message& message,
                                                        std::size_t body_size) {
  if (message.ticket) [[unlikely]] {
    return write_scoped_front(out, message, body_size);
  }
  return is_long(message) ? write_front_as<kLong>(out, message, body_size)
                          : write_front_as<0>(out, message, body_size);
}

/// Writes everything but the word, and returns the word. The body's parts are left out.
[[gnu::always_inline]] inline std::uint64_t write(std::byte* out, const Message& message) {
  const Bytes body = message.body.bytes;
  if (!body.empty()) std::memcpy(out + body_offset(message), body.data(), body.size());
  return write_front(out, message, body.size());
}

/// Moves a head or body of more than `limit` bytes from `message` to the end of `parts`, after the
/// body's own parts, and returns the flags that say so.
std::uint64_t move_outside(Message& message, std::size_t limit, std::vector<SharedBytes>& parts);

[[noreturn]] void reject(std::uint64_t word, std::size_t available, int from);

/// Adds to a message that has its header what the flags announce.
void read_flagged(const std::byte* in, std::uint64_t word, Message& message);

/// What is `available` of a record that its reader wrote, or has checked before.
inline constexpr std::size_t kTrusted = kSizeMask;

/// A record that has not been checked yet.
struct Unread {
  /// Whether it has just these flags, and a size from `least` to what is available.
  [[gnu::always_inline]] bool is(std::uint64_t flags, std::size_t least) const {
    if (__builtin_constant_p(available) && available == kTrusted) {
      return (word & kFlagMask) == flags;
    }
    const std::uint64_t size = (word & (kSizeMask | kFlagMask)) - flags;
    return size >= least && size <= std::min(available, kSizeMask);
  }

  [[gnu::always_inline]] Extension extension() const {
    Extension found{};
    std::memcpy(&found, in + kHeaderBytes, sizeof found);
    return found;
  }

  [[gnu::always_inline]] std::span<const SharedBytes> parts() const {
    return packet_parts == nullptr ? std::span<const SharedBytes>() : *packet_parts;
  }

  /// Views the record. Throws if it is malformed.
  [[gnu::always_inline]] Message read() const { return read(parts()); }
  [[gnu::always_inline]] Message read(std::span<const SharedBytes> own_parts) const {
    if (size_of(word) < kHeaderBytes || size_of(word) > available) reject(word, available, from);
    Message message{
        .handler = handler_in(word),
        .index = index_in(word),
        .target = target_at(in),
        .from = from,
        .body = {{in + kHeaderBytes, size_of(word) - kHeaderBytes}, nullptr, own_parts}};
    if ((word & kFlagMask) != 0) read_flagged(in, word, message);
    return message;
  }

  void mark_taken() const {
    word_at(in).store(word_of(size_of(word), 0, kTaken), std::memory_order_relaxed);
  }

  const std::byte* in;
  std::uint64_t word;
  std::size_t available;  ///< How many bytes may be read from `in`.
  int from;
  const std::vector<SharedBytes>* packet_parts = nullptr;
};

/// Calls `visit(start, word)` with up to `most` of the finished records at the start of `memory`,
/// and returns how many bytes they take. A writer may be adding more meanwhile.
template <class Visit>
std::size_t walk(Bytes memory, int most, Visit&& visit) {
  std::size_t offset = 0;
  for (; most > 0 && offset + kHeaderBytes <= memory.size(); --most) {
    const std::uint64_t word = word_at(memory.data() + offset).load(std::memory_order_acquire);
    if (size_of(word) == 0) break;
    visit(memory.data() + offset, word);
    offset += padded(size_of(word));
  }
  return offset;
}

/// What a reader that looks ahead does with a record.
enum class Verdict : std::uint8_t { leave, taken, taken_last };

}  // namespace amulet::detail::record
