// Section<T>, a fixed list of an array's or a group's indices.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "amulet/runtime/api/many.hpp"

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

  template <class U = T>
  std::vector<typename U::index_type> indices() const {
    std::vector<typename U::index_type> all;
    all.reserve(size());
    for (const detail::Key& key : members_.keys()) {
      all.push_back(detail::index_of<typename U::index_type>(key, shape_));
    }
    return all;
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

  void dispatch(const detail::Handler& method, detail::OwnedBody arguments,
                const detail::Reply& reply) const {
    detail::multicast(id_, members_.shared(), this->handling_, method, std::move(arguments), reply);
  }

  std::uint64_t id_ = 0;
  detail::Shape shape_;
  detail::KeyList members_;
};

}  // namespace amulet
