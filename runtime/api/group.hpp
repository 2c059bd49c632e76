// Group<T> and NodeGroup<T>: one object on each PE, or in each process.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "amulet/runtime/api/whole.hpp"

namespace amulet {

template <class T>
class Branch;
template <class T>
class NodeBranch;

namespace detail {

std::uint64_t create_group(CollectionKind kind, const Handler& class_entry,
                           const Handler& constructor, const Body& arguments, int priority);
/// Throws if there is no such PE or process.
Key branch_key(CollectionKind kind, int index, const std::type_info& branch);
int own_branch_index(CollectionKind kind);

template <class T, class Self, CollectionKind Kind>
class GroupProxy : public WholeProxy<T, Self> {
 public:
  /// Groups and arrays that one PE creates are constructed in that order on every PE.
  template <class... Args>
  static Self create(Args&&... args) {
    return make(0, std::forward<Args>(args)...);
  }
  template <class... Args>
  static Self create(With<Priority> options, Args&&... args) {
    return make(options.choices_for_one().priority, std::forward<Args>(args)...);
  }

  /// This PE's branch, or null if it has none or that is yet to be constructed.
  T* local() const { return (*this)[own_branch_index(Kind)].local(); }

 protected:
  GroupProxy() = default;

 private:
  friend WholeProxy<T, Self>;

  template <class... Args>
  static Self make(int priority, Args&&... args) {
    if constexpr (check_construction<T, Args...>()) {
      using Root = typename T::element_type;
      static_assert(
          std::is_base_of_v<
              std::conditional_t<Kind == CollectionKind::group, Branch<Root>, NodeBranch<Root>>, T>,
          "amulet: the class of a Group must derive from Branch, and of a NodeGroup from "
          "NodeBranch.");
      return Self(
          Identity{create_group(Kind, handler_of<ClassEntry<T>>, constructor_of<T, Args...>(),
                                pack_construction(std::forward<Args>(args)...).view(), priority),
                   {}});
    } else {
      return {};
    }
  }

  Key key_of(int index) const { return branch_key(Kind, index, typeid(T)); }
};

}  // namespace detail

/// Indexed by PE.
template <class T>
class Group : public detail::GroupProxy<T, Group<T>, detail::CollectionKind::group> {
 public:
  Group() = default;
  explicit Group(const detail::Identity& identity) { this->identity_ = identity; }

  void pup(auto& p) { p | this->identity_.id | this->handling_; }
};

/// Indexed by process. A branch runs on its process's first PE.
template <class T>
class NodeGroup : public detail::GroupProxy<T, NodeGroup<T>, detail::CollectionKind::node_group> {
 public:
  NodeGroup() = default;
  explicit NodeGroup(const detail::Identity& identity) { this->identity_ = identity; }

  void pup(auto& p) { p | this->identity_.id | this->handling_; }
};

}  // namespace amulet
