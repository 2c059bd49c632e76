// Section<T>, a fixed list of an array's or a group's indices.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "amulet/runtime/api/many.hpp"
#include "amulet/runtime/api/tagged.hpp"

namespace amulet {
namespace detail {

/// Sorted, without repeats, and shared between copies.
class KeyList {
 public:
  KeyList();
  explicit KeyList(std::vector<Key> keys);
  /// A move copies, so that the source stays usable.
  KeyList(const KeyList&) = default;
  KeyList& operator=(const KeyList&) = default;

  const std::shared_ptr<const std::vector<Key>>& shared() const { return keys_; }
  const std::vector<Key>& keys() const { return *keys_; }

  friend bool operator==(const KeyList& a, const KeyList& b) { return a.keys() == b.keys(); }
  friend auto operator<=>(const KeyList& a, const KeyList& b) { return a.keys() <=> b.keys(); }

  void pup(auto& p) {
    if constexpr (std::is_same_v<decltype(p), Unpacker&>) {
      std::vector<Key> keys;
      p | keys;
      *this = KeyList(std::move(keys));
    } else {
      p | *keys_;
    }
  }

 private:
  std::shared_ptr<const std::vector<Key>> keys_;
};

}  // namespace detail

/// A value with nothing to set up or refresh: it follows its members as they migrate. A call on it
/// waits for an index that has no element yet, as a message to that index would.
template <class T>
class Section : public detail::Many<T, Section<T>> {
 public:
  Section() = default;
  Section(const detail::Identity& whole, const detail::Handling& handling,
          std::vector<detail::Key> keys)
      : id_(whole.id), shape_(whole.shape), members_(std::move(keys)) {
    this->handling_ = handling;
  }

  std::size_t size() const { return members_.keys().size(); }

  /// In index order, which is that of the index type's `<` if it has one.
  template <class U = T>
  std::vector<typename U::index_type> indices() const {
    std::vector<typename U::index_type> all;
    all.reserve(size());
    for (const detail::Key& key : members_.keys()) {
      all.push_back(detail::index_of<typename U::index_type>(key, shape_));
    }
    if constexpr (detail::Ordered<typename U::index_type>) {
      if (!shape_) std::sort(all.begin(), all.end());
    }
    return all;
  }

  /// Each of the section's members calls these, and only their PEs are involved.
  template <class Op, class Value, class V = detail::ConstructorWire<Value>>
  Future<V> allreduce(const Tag& tag, const Op& op, Value&& value) const {
    return detail::join_allreduce<V>(team_for({Kind::allreduce, tag}), tag, op,
                                     std::forward<Value>(value));
  }
  Future<void> allreduce(const Tag& tag) const {
    return detail::join_barrier(team_for({Kind::allreduce, tag}), tag);
  }
  template <class Op, class Value, class V = detail::ConstructorWire<Value>>
  Future<V> scan(const Tag& tag, const Op& op, Value&& value) const {
    detail::Team team = team_for({Kind::scan, tag});
    team.position = position_of(team.member.key);
    return detail::join_scan<V>(team, tag, op, std::forward<Value>(value));
  }

  explicit operator bool() const { return id_ != 0; }
  friend detail::Selection selection_of(const Section& section) {
    return {{section.id_, section.shape_}, section.members_.shared()};
  }
  friend bool operator==(const Section& a, const Section& b) {
    return a.id_ == b.id_ && a.members_ == b.members_;
  }
  friend auto operator<=>(const Section& a, const Section& b) {
    return std::tie(a.id_, a.members_) <=> std::tie(b.id_, b.members_);
  }

  void pup(auto& p) { p | id_ | shape_ | this->handling_ | members_; }

 private:
  friend detail::Many<T, Section>;

  using Kind = detail::TaggedCollective::Kind;

  detail::Team team_for(const detail::TaggedCollective& collective) const {
    return {detail::section_member(id_, members_.shared(), collective), &members_.shared()};
  }

  std::uint64_t position_of(const detail::Key& member) const {
    const std::vector<detail::Key>& keys = members_.keys();
    if (shape_) return std::ranges::lower_bound(keys, member) - keys.begin();
    return std::ranges::count_if(keys, [&](const detail::Key& key) {
      return detail::comes_before<typename T::index_type>(key, member, shape_);
    });
  }

  void dispatch(const detail::Handler& method, detail::OwnedBody arguments,
                const detail::Reply& reply) const {
    detail::multicast(id_, members_.shared(), this->handling_, method, std::move(arguments), reply);
  }

  std::uint64_t id_ = 0;
  detail::Shape shape_;
  detail::KeyList members_;
};

}  // namespace amulet
