// What the typed proxies ask of the collectives layer.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "amulet/runtime/collectives/partial.hpp"
#include "amulet/runtime/collectives/target.hpp"
#include "amulet/runtime/objects/collection_spec.hpp"
#include "amulet/runtime/objects/delivery.hpp"

namespace amulet::detail {

/// A section's members: sorted, and without repeats.
using SharedKeys = std::shared_ptr<const std::vector<Key>>;

/// Fills in the spec's id and root, and returns the id. Without a constructor it starts empty.
std::uint64_t create_collection(CollectionSpec spec, const Handler* constructor,
                                const Body& arguments, int priority);

/// `method`'s table is an OpenFanout. With `reply`, the members' results are gathered for it.
void broadcast(std::uint64_t collection, const Handling& handling, const Handler& method,
               OwnedBody arguments, const Reply& reply);

/// The same for the members with these keys.
void multicast(std::uint64_t collection, SharedKeys keys, const Handling& handling,
               const Handler& method, OwnedBody arguments, const Reply& reply);

/// A section's call that waits at a home for a member that does not exist yet.
struct HeldMulticast {
  const Handler* method;
  bool wants_result;
  Receipt receipt;
};
/// Nothing if `message` is anything else.
std::optional<HeldMulticast> as_held_multicast(const Message& message);

/// `pe` is a PE or Insertion::kAnyPe.
Future<void> insert_elements(std::uint64_t collection, std::vector<Key> keys, int pe, int priority,
                             const Handler& constructor, OwnedBody arguments);

/// Ready when every member that exists now has been constructed.
Future<void> await_members(std::uint64_t collection);
/// Ready when every member has been destroyed.
Future<void> destroy_collection(std::uint64_t collection);

/// Where a round's result goes.
struct Recipient {
  Target callback{};
  bool members = false;  ///< Instead, to each member's future.

  friend bool operator==(const Recipient&, const Recipient&) = default;
};

/// One member's part in its next round. The caller adds the value to `gathered()`, and then pays.
class Contribution {
 public:
  /// `kind` is that of the value's Partial, or null for no value. Throws on a mismatch.
  Contribution(Object& member, const Handler* kind, const Recipient& recipient);

  PartialResult& gathered() const { return *gathered_; }
  void pay(FutureBase* waiter = nullptr) const;
  /// For a recipient of `members`.
  template <class V>
  Future<V> pay_and_wait() const {
    auto* state = new RemoteState<V>("allreduce");
    Future<V> future(state);
    pay(state);
    return future;
  }

 private:
  Object& member_;
  PartialResult* gathered_;
};

/// Statistics count a broadcast or a multicast once for its method, as a message to its own PE.
void announce_multicast(Pe& pe, const Handler& method, const OwnedBody& arguments);

}  // namespace amulet::detail
