// How a message is laid out in a ring, a bundle or a PE's own queue.
//
//   word    size:18 flags:6 index:24 handler:16    written last; 0 where no record is yet
//   target  64 bits
//   (long records only) priority, head size, mark, then the head, padded to 16
//   body, padded to 16
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "amulet/runtime/machine/message.hpp"

namespace amulet::detail::record {

inline constexpr std::size_t kHeaderBytes = 16;
inline constexpr std::size_t kExtensionBytes = 16;
inline constexpr std::uint64_t kSizeMask = (std::uint64_t{1} << 18) - 1;

inline constexpr std::uint64_t kLong = std::uint64_t{1} << 18;
inline constexpr std::uint64_t kControl = kLong << 1;
inline constexpr std::uint64_t kHeadOutside = kLong << 2;  ///< In its packet's last part.
inline constexpr std::uint64_t kBodyOutside = kLong << 3;  ///< In the part before any head.
inline constexpr std::uint64_t kWrap = kLong << 4;         ///< No record: a ring starts over.
inline constexpr std::uint64_t kFlagMask = kLong * 63;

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

constexpr bool is_long(const Message& message) {
  return message.priority != 0 || message.mark != 0 || !message.head.empty();
}

/// The bytes of a record up to where its body starts.
constexpr std::size_t body_offset(const Message& message) {
  return kHeaderBytes + (is_long(message) ? kExtensionBytes + padded(message.head.size()) : 0);
}

/// Writes everything but the word and the body, and returns the word.
std::uint64_t write_front(std::byte* out, const Message& message, std::size_t body_size);

/// Moves a head or body of more than `limit` bytes from `message` to `parts`, after the body's own
/// parts, and returns the flags that say so.
std::uint64_t move_outside(Message& message, std::size_t limit, std::vector<SharedBytes>& parts);

[[noreturn]] void reject(std::uint64_t word, std::size_t available, int from);
void read_flagged(const std::byte* in, std::uint64_t word, std::span<const SharedBytes> parts,
                  Message& message);

/// Views the record at `in`, of which `available` bytes may be read. Throws if it is malformed.
inline Message read(const std::byte* in, std::uint64_t word, std::size_t available, int from,
                    std::span<const SharedBytes> parts = {}) {
  const std::size_t size = size_of(word);
  if (size < kHeaderBytes || size > available) [[unlikely]] {
    reject(word, available, from);
  }
  Message message{.handler = handler_in(word),
                  .index = index_in(word),
                  .from = from,
                  .body = {{in + kHeaderBytes, size - kHeaderBytes}, nullptr, parts}};
  std::memcpy(&message.target, in + sizeof word, sizeof message.target);
  if ((word & kFlagMask) != 0) read_flagged(in, word, parts, message);
  return message;
}

/// A record that has not been checked yet.
struct Unread {
  /// Whether it is a header and a body and nothing else, and lies within bounds.
  bool is_plain() const {
    const std::uint64_t size_and_flags = word & (kSizeMask | kFlagMask);
    return size_and_flags >= kHeaderBytes && size_and_flags <= std::min(available, kSizeMask) &&
           parts.empty();
  }
  operator Message() const { return read(in, word, available, from, parts); }

  const std::byte* in;
  std::uint64_t word;
  std::size_t available;
  int from;
  std::span<const SharedBytes> parts{};
};

/// Calls `accept` with each record of a bundle, given without its prefix.
template <class Accept>
void unbundle(Bytes records, int from, std::span<const SharedBytes> parts, Accept&& accept) {
  for (std::size_t offset = 0; offset < records.size();) {
    const std::size_t available = records.size() - offset;
    std::uint64_t word = 0;
    if (available >= kHeaderBytes) std::memcpy(&word, records.data() + offset, sizeof word);
    if (size_of(word) < kHeaderBytes || size_of(word) > available) reject(word, available, from);
    accept(Unread{records.data() + offset, word, available, from, parts});
    offset += padded(size_of(word));
  }
}

}  // namespace amulet::detail::record
