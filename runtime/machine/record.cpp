// The less common parts of a record: its extension, and heads and bodies that travel outside it.
#include "amulet/runtime/machine/record.hpp"

#include <fmt/core.h>

#include "amulet/pup/error.hpp"

namespace amulet::detail {

SharedBytes keep_bytes(Bytes bytes, Blob* owner) {
  if (bytes.empty()) return {};
  if (owner == nullptr) return SharedBytes(bytes);
  owner->references.fetch_add(1, std::memory_order_relaxed);
  return {owner, bytes};
}

namespace record {
namespace {

struct Extension {
  std::int32_t priority;
  std::uint32_t head_size;
  std::uint64_t mark;
};
static_assert(sizeof(Extension) == kExtensionBytes);

}  // namespace

std::uint64_t write_front(std::byte* out, const Message& message, std::size_t body_size) {
  std::uint64_t word = word_of(body_offset(message) + body_size, message.index, message.handler);
  std::memcpy(out + sizeof word, &message.target, sizeof message.target);
  if (message.control) word |= kControl;
  if (!is_long(message)) return word;
  const Extension extension{message.priority, static_cast<std::uint32_t>(message.head.size()),
                            message.mark};
  std::memcpy(out + kHeaderBytes, &extension, sizeof extension);
  if (!message.head.empty()) {
    std::memcpy(out + kHeaderBytes + kExtensionBytes, message.head.data(), message.head.size());
  }
  return word | kLong;
}

std::uint64_t move_outside(Message& message, std::size_t limit, std::vector<SharedBytes>& parts) {
  std::uint64_t flags = 0;
  parts.assign(message.body.parts.begin(), message.body.parts.end());
  if (message.body.bytes.size() > limit) {
    parts.push_back(keep_bytes(message.body.bytes, message.body.owner));
    message.body.bytes = {};
    flags |= kBodyOutside;
  }
  if (message.head.size() > limit) {
    parts.emplace_back(message.head);
    message.head = {};
    flags |= kHeadOutside;
  }
  return flags;
}

void reject(std::uint64_t word, std::size_t available, int from) {
  throw Error(
      fmt::format("a malformed message came from PE {}: it claims {} bytes, where {} are left",
                  from, size_of(word), available));
}

void read_flagged(const std::byte* in, std::uint64_t word, std::span<const SharedBytes> parts,
                  Message& message) {
  const auto require = [&](bool holds, const char* problem) {
    if (holds) return;
    throw Error(fmt::format("a malformed message came from PE {}: {}", message.from, problem));
  };
  require((word & kFlagMask) < kWrap, "it has unknown flags");
  message.control = (word & kControl) != 0;
  if ((word & kLong) != 0) {
    require(message.body.bytes.size() >= kExtensionBytes, "its header is cut short");
    Extension extension{};
    std::memcpy(&extension, in + kHeaderBytes, sizeof extension);
    const Bytes rest = message.body.bytes.subspan(kExtensionBytes);
    require(padded(extension.head_size) <= rest.size(), "its head runs past its end");
    message.priority = extension.priority;
    message.mark = extension.mark;
    message.head = rest.first(extension.head_size);
    message.body.bytes = rest.subspan(padded(extension.head_size));
  }
  const auto take_part = [&]() -> const SharedBytes& {
    require(!parts.empty(), "a part of it is missing");
    const SharedBytes& last = parts.back();
    parts = parts.first(parts.size() - 1);
    return last;
  };
  if ((word & kHeadOutside) != 0) message.head = take_part().bytes();
  if ((word & kBodyOutside) != 0) {
    const SharedBytes& body = take_part();
    message.body.bytes = body.bytes();
    message.body.owner = owner_of(body);
  }
  message.body.parts = parts;
}

}  // namespace record
}  // namespace amulet::detail
