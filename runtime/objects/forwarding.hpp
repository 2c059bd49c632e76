// The two forms in which a message names its object.
//
// The direct form fits a record's header: `index` is the collection's alias, and `target` the key's
// code, with a packed key's bytes as the head. In the forwarded form `index` is 0, `target` is the
// collection's id, and the head is a Forwarding.
#pragma once

#include <cstdint>

#include "amulet/runtime/machine/message.hpp"
#include "amulet/runtime/messages/key.hpp"

namespace amulet::detail {

/// A collection's id in Message::kIndexBits, or 0 if it does not fit. Lone chares' always do, and
/// so do the first 8 million arrays of PE 0, and 8 million among the other PEs.
std::uint32_t alias_of(std::uint64_t collection, int num_pes);

/// The collection that a message in either form is for.
std::uint64_t collection_named_by(const Message& message);

struct Forwarding {
  static constexpr int kNoOrigin = -1;

  /// Reads the address of a message in either form.
  static Forwarding of(const Message& message);

  /// For sizing and packing only.
  void pup(auto& p) {
    p | key | stamp | origin | lacks_member;
    if constexpr (!std::is_same_v<decltype(p), Unpacker&>) p.raw(rest.data(), rest.size());
  }

  std::uint64_t collection = 0;  ///< It travels as the message's target.
  Key key;
  std::uint64_t stamp = 0;    ///< Of the record by which its home last sent it on, or 0.
  int origin = kNoOrigin;     ///< Set once it has been forwarded.
  bool lacks_member = false;  ///< It has found its site of bound arrays, but not its object.
  Bytes rest{};               ///< The handler's own fields.
};

}  // namespace amulet::detail
