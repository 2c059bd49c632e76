// Collections' aliases, and reading a message's address.
#include "amulet/runtime/objects/forwarding.hpp"

#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

// Aliases up to the first of these are the id of a chare class's handler.
constexpr std::uint64_t kFirstOfPeZero = std::uint64_t{1} << 16;
constexpr std::uint64_t kFirstOfOtherPes = std::uint64_t{1} << (Message::kIndexBits - 1);

}  // namespace

std::uint32_t alias_of(std::uint64_t collection, int num_pes) {
  if ((collection & kChareBit) != 0) return handler_with_key(collection & ~kChareBit).id;
  const std::uint64_t serial = serial_of(collection);
  const int creator = creator_of(collection);
  if (creator == 0) return kFirstOfPeZero + serial < kFirstOfOtherPes ? kFirstOfPeZero + serial : 0;
  // After a restart on fewer PEs, the creator may not be one of them.
  const std::uint64_t position = (serial * num_pes) + creator;
  return creator < num_pes && position < kFirstOfOtherPes ? kFirstOfOtherPes + position : 0;
}

std::uint64_t collection_named_by(const Message& message) {
  const std::uint64_t alias = message.index;
  if (alias == 0) return message.target;
  if (alias < kFirstOfPeZero) return handler_with_id(alias).key | kChareBit;
  if (alias < kFirstOfOtherPes) return alias - kFirstOfPeZero;
  const std::uint64_t num_pes = this_pe().num_pes;
  return (alias - kFirstOfOtherPes) % num_pes << 32 | (alias - kFirstOfOtherPes) / num_pes;
}

Forwarding Forwarding::of(const Message& message) {
  Forwarding address{.collection = collection_named_by(message), .key = {}};
  if (message.index != 0) {
    address.key = message.target < Key::kPacked ? Key(message.target) : Key(message.head);
    return address;
  }
  Unpacker unpacker(message.head);
  unpacker | address.key | address.stamp | address.origin | address.lacks_member;
  address.rest = message.head.last(unpacker.remaining());
  return address;
}

}  // namespace amulet::detail
