// The base classes of users' objects: Element, Branch, NodeBranch and Chare.
#pragma once

#include <type_traits>
#include <utility>

#include "amulet/runtime/api/array.hpp"
#include "amulet/runtime/api/group.hpp"
#include "amulet/runtime/api/tagged.hpp"

namespace amulet {
namespace detail {

template <class T, class I>
class Addressable : public ObjectBase, public RestoreHook {
 public:
  using element_type = T;
  using index_type = I;

  /// Like the rest of an object's functions, valid in its constructor too.
  Proxy<T> self() const {
    const Object& object = state_of(*this);
    return Proxy<T>(Address{object.identity().id, object.key, {}});
  }
};

/// An object that takes part in its collection's reductions.
template <class T, class I>
class Member : public Addressable<T, I> {
 public:
  I my_index() const {
    const Object& object = state_of(*this);
    return index_of<I>(object.key, object.identity().shape);
  }

  /// Joins this member's next round. When all have, `callback` gets their values combined by `op`.
  template <class Op, class Value, class V>
  void contribute(const Op& op, Value&& value, const Callback<V>& callback) {
    if constexpr (check_arguments(Types<V>{}, Types<Value>{})) {
      if constexpr (check_values<V, std::decay_t<Op>>()) {
        const Contribution part(state_of(*this), &handler_of<FoldEntry<Op, V>>,
                                {.callback = target_of(callback)});
        part.gathered().add(op, to_wire<V>(std::forward<Value>(value)));
        part.pay();
      }
    }
  }
  /// The same with no value.
  void contribute(const Callback<>& callback) {
    const Contribution part(state_of(*this), nullptr, {.callback = target_of(callback)});
    ++part.gathered().count;
    part.pay();
  }

  /// Joins this member's next round, whose result every member gets.
  template <class Op, class Value, class V = ConstructorWire<Value>>
  Future<V> allreduce(const Op& op, Value&& value) {
    if constexpr (check_values<V, std::decay_t<Op>>()) {
      const Contribution part(state_of(*this), &handler_of<FoldEntry<Op, V>>, {.members = true});
      part.gathered().add(op, to_wire<V>(std::forward<Value>(value)));
      return part.pay_and_wait<V>();
    } else {
      return {};
    }
  }
  /// The same with no value: a barrier.
  Future<void> allreduce() {
    const Contribution part(state_of(*this), nullptr, {.members = true});
    ++part.gathered().count;
    return part.pay_and_wait<void>();
  }

  /// These two are matched by tag and not by order, so any number may be open at once.
  template <class Op, class Value, class V = ConstructorWire<Value>>
  Future<V> allreduce(const Tag& tag, const Op& op, Value&& value) {
    static_cast<void>(uses_tagged_collectives<V>);
    return join_allreduce<V>({state_of(*this)}, tag, op, std::forward<Value>(value));
  }
  Future<void> allreduce(const Tag& tag) {
    static_cast<void>(uses_tagged_collectives<T>);
    return join_barrier({state_of(*this)}, tag);
  }
};

/// An object that can move and end. Both wait for the first moment with no live method or frame.
template <class Base>
class Mobile : public Base, public MigrationHooks {
 public:
  /// Throws if the class has no `pup`.
  void migrate(int pe) { request_migration(state_of(*this), pe); }
  void destroy() { request_destruction(state_of(*this)); }
};

}  // namespace detail

/// A member of an Array<T>. `I` is an integer, Index<N>, or any puppable type with `==`.
template <class T, class I = int>
class Element : public detail::Mobile<detail::Member<T, I>> {
 public:
  Array<T> my_array() const { return Array<T>(state_of(*this).identity()); }

  /// What balancers take its load to be from now on, in seconds, in place of what is measured.
  void set_load(double load) { detail::set_load(state_of(*this), load); }
  /// Whether balancers and +chaos may move it. Its own `migrate` always can.
  void set_migratable(bool migratable) {
    state_of(*this).extras().settings.migratable = migratable;
  }
};

/// A member of a Group<T>. Its index is its PE.
template <class T>
class Branch : public detail::Member<T, int> {
 public:
  Group<T> my_array() const { return Group<T>(state_of(*this).identity()); }
};

/// A member of a NodeGroup<T>. Its index is its process.
template <class T>
class NodeBranch : public detail::Member<T, int> {
 public:
  NodeGroup<T> my_array() const { return NodeGroup<T>(state_of(*this).identity()); }
};

/// An object on its own, made by `spawn`.
template <class T>
class Chare : public detail::Mobile<detail::Addressable<T, std::uint64_t>> {};

}  // namespace amulet
