// The typed side of the tagged collectives, for members, sections and `scan`.
#pragma once

#include <limits>
#include <type_traits>
#include <utility>

#include "amulet/runtime/api/signature.hpp"
#include "amulet/runtime/collectives/tagged.hpp"

namespace amulet::detail {

/// Stands in for an extreme when the first member of a scan needs the far limit.
template <bool Largest>
struct FarLimit {
  template <class V>
    requires std::is_arithmetic_v<V>
  V operator()(V a, V b) const {
    return Extreme<Largest>{}(a, b);
  }
  template <class V>
  V identity() const {
    using Limits = std::numeric_limits<V>;
    if constexpr (Limits::has_infinity) return Largest ? -Limits::infinity() : Limits::infinity();
    return Largest ? Limits::lowest() : Limits::max();
  }
};

template <class Op>
bool set_scan_identity(const Op& op, auto& value) {
  return set_identity(op, value);
}
template <bool Largest>
bool set_scan_identity(const Extreme<Largest>& /*op*/, auto& value) {
  return set_identity(FarLimit<Largest>{}, value);
}
template <bool Largest>
bool set_scan_identity(const WholeExtreme<Largest>& /*op*/, auto& value) {
  return set_identity(FarLimit<Largest>{}, value);
}

/// `state` is new. An operation that throws fails the collective, as the others wait for this
/// member.
template <class V, class Op>
Future<V> join_tagged(const Team& team, TaggedState<V>* state, const Op& op, V value) {
  Future<V> future(state);
  TaggedContribution part(team, state->collective(), &handler_of<FoldEntry<Op, V>>);
  try {
    part.gathered().add(op, std::move(value));
  } catch (...) {
    part.fail();
  }
  part.wait(*state, &TaggedState<V>::set_identity);
  return future;
}

template <class V, class Op, class Value>
Future<V> join_allreduce(const Team& team, const Tag& tag, const Op& op, Value&& value) {
  if constexpr (check_values<V, std::decay_t<Op>>()) {
    V own = to_wire<V>(std::forward<Value>(value));
    return join_tagged<V>(team, new TaggedState<V>({TaggedCollective::Kind::allreduce, tag}), op,
                          std::move(own));
  } else {
    return {};
  }
}

inline Future<void> join_barrier(const Team& team, const Tag& tag) {
  auto* state = new TaggedState<void>({TaggedCollective::Kind::allreduce, tag});
  Future<void> future(state);
  TaggedContribution(team, state->collective(), nullptr).wait(*state);
  return future;
}

template <class V, class Op, class Value>
Future<V> join_scan(const Team& team, const Tag& tag, const Op& op, Value&& value) {
  if constexpr (check_values<V, std::decay_t<Op>>()) {
    const TaggedCollective collective{TaggedCollective::Kind::scan, tag};
    V own = to_wire<V>(std::forward<Value>(value));
    V identity =
        unpack<V>(pack(own));  // It has the lengths of the value, which need not be copyable.
    if (!set_scan_identity(op, identity)) reject_scan_without_identity(collective);
    auto* state = new TaggedState<V>(collective);
    state->identity.emplace(std::move(identity));
    return join_tagged<V>(team, state, op, std::move(own));
  } else {
    return {};
  }
}

}  // namespace amulet::detail
