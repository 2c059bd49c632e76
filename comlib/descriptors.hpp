// Descriptors: who sends, and who receives, through a strategy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "amulet/runtime/api/array.hpp"
#include "amulet/runtime/api/group.hpp"

namespace amulet::comlib {

/// One side of a descriptor: nobody, all members of a collection, or a list of its indices.
class Members {
 public:
  Members() = default;
  /// From an Array, a Group or a NodeGroup, or a Section of one.
  template <class Proxy>
    requires requires(const Proxy& proxy) { selection_of(proxy); }
  Members(const Proxy& proxy) : Members(selection_of(proxy)) {}
  explicit Members(const detail::Selection& selection);

  /// Whether it names a collection.
  explicit operator bool() const { return collection_ != 0; }
  /// Whether it is whichever members the collection has at the time.
  bool all() const { return all_; }
  /// The indices that it lists. `I` must be the collection's index type.
  template <class I = int>
  std::vector<I> indices() const {
    std::vector<I> list;
    list.reserve(keys_.size());
    for (const detail::Key& key : keys_) list.push_back(detail::index_of<I>(key, shape_));
    return list;
  }

  /// Lists the indices whose home is `pe`. Only the home knows the members of a whole sparse array,
  /// so for those `pe` must be this PE. This, `deliver_local` and a descriptor's `roles` need the
  /// collection to have reached this PE, as it has after `ready()`.
  Members home_share(int pe) const;

  /// Queues one message that runs `M` on those that are on this PE now, and returns how many of
  /// those listed are not, and so get nothing. A borrowing method sees one copy of the arguments.
  template <auto M, class T = typename detail::SignatureOf<M>::Class, class... Args>
  std::size_t deliver_local(Args&&... args) const {
    if constexpr (detail::check_send<T, M, Args...>()) {
      return deliver_here(typeid(typename T::element_type),
                          detail::handler_of<detail::FanoutEntry<T, M, detail::NoAnswer>>,
                          detail::pack_for(detail::ParametersOf<M>{}, detail::NoAnswer{},
                                           std::forward<Args>(args)...));
    } else {
      return 0;
    }
  }

  friend bool operator==(const Members&, const Members&) = default;
  /// One short line, however many it lists.
  friend std::string to_string(const Members& members) { return members.describe(); }
  friend std::uint64_t collection_id_of(const Members& members) { return members.collection_; }
  friend const std::vector<detail::Key>& keys_of(const Members& members) { return members.keys_; }

  void pup(auto& p) { p | collection_ | shape_ | all_ | keys_; }

 private:
  friend class Descriptor;

  /// For each PE, whether it is, or by an insertion could become, the home of one.
  std::vector<bool> homes() const;
  std::size_t deliver_here(const std::type_info& root_type, const detail::Handler& method,
                           detail::OwnedBody arguments) const;
  std::string describe() const;

  std::uint64_t collection_ = 0;
  detail::Shape shape_;
  bool all_ = false;
  std::vector<detail::Key> keys_;  ///< Sorted.
};

enum class Role : std::uint8_t { none, source, destination, both };

class Descriptor {
 public:
  Descriptor() = default;
  /// Either side may be `{}`.
  Descriptor(Members sources, Members destinations)
      : sources_(std::move(sources)), destinations_(std::move(destinations)) {}

  const Members& sources() const { return sources_; }
  const Members& destinations() const { return destinations_; }

  Descriptor home_share(int pe) const {
    return {sources_.home_share(pe), destinations_.home_share(pe)};
  }
  /// Each PE's part, by where the members' homes are.
  std::vector<Role> roles() const;

  friend bool operator==(const Descriptor&, const Descriptor&) = default;
  friend std::string to_string(const Descriptor& descriptor) {
    return "from " + to_string(descriptor.sources_) + " to " + to_string(descriptor.destinations_);
  }

  void pup(auto& p) { p | sources_ | destinations_; }

 private:
  Members sources_;
  Members destinations_;
};

/// One class serves all three kinds of collection, and so any mixture of them.
using ArrayInfo = Descriptor;
using GroupInfo = Descriptor;
using NodeGroupInfo = Descriptor;

}  // namespace amulet::comlib
