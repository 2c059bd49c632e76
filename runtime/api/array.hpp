// Array<T>, the proxy of a collection of elements.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <utility>
#include <vector>

#include "amulet/runtime/api/whole.hpp"
#include "amulet/runtime/api/with.hpp"

namespace amulet {

template <class T, class I>
class Element;

namespace detail {

/// Without a constructor the array starts empty, and has its partner's shape or none.
Identity create_array(const Handler& class_entry, const Shape& shape, const Choices& choices,
                      const Handler* constructor, const Body& arguments);
Future<void> insert_into(std::uint64_t array, std::vector<Key> keys, const Choices& choices,
                         const Handler& constructor, OwnedBody arguments);
[[noreturn]] void reject_shapeless();

}  // namespace detail

template <class T>
class Array : public detail::WholeProxy<T, Array<T>> {
 public:
  Array() = default;
  explicit Array(const detail::Identity& identity) { this->identity_ = identity; }

  /// A dense array: an element for each index in `shape`, each constructed from `args`.
  /// Here and in the inserts, `U` may name a class that derives from `T`.
  template <class U = T, class... Args>
  static Array create(const detail::IndexOf<U>& shape, Args&&... args) {
    return create<U>(amulet::with(), shape, std::forward<Args>(args)...);
  }
  template <class U = T, class... Options, class... Args>
  static Array create(const detail::With<Options...>& options, const detail::IndexOf<U>& shape,
                      Args&&... args) {
    using I = detail::IndexOf<U>;
    static_assert(detail::DenseIndex<I>,
                  "amulet: only integer and Index<N> indices have a shape; use create_empty.");
    if constexpr (detail::DenseIndex<I> && check_class<U, Args...>()) {
      return Array(detail::create_array(
          detail::handler_of<detail::ClassEntry<T>>, detail::shape_of(shape),
          options.template choices<I>(), &detail::element_constructor_of<T, U, Args...>(),
          detail::pack_construction(std::forward<Args>(args)...).view()));
    } else {
      return {};
    }
  }

  /// A sparse array, which takes any index.
  template <class... Options>
  static Array create_empty(const detail::With<Options...>& options = {}) {
    return Array(detail::create_array(detail::handler_of<detail::ClassEntry<T>>, {},
                                      options.template choices<detail::IndexOf<T>>(), nullptr, {}));
  }

  /// Ready when the element has been constructed. It throws if the index is live.
  template <class U = T, class... Args>
  Future<void> insert(const detail::IndexOf<U>& index, Args&&... args) const {
    return insert<U>(amulet::with(), index, std::forward<Args>(args)...);
  }
  template <class U = T, class... Options, class... Args>
  Future<void> insert(const detail::With<Options...>& options, const detail::IndexOf<U>& index,
                      Args&&... args) const {
    return insert_all<U>(options, std::span(&index, 1), std::forward<Args>(args)...);
  }

  /// Inserts them as one: all join the same round.
  template <class U = T, std::ranges::input_range Indices, class... Args>
  Future<void> insert_all(Indices&& indices, Args&&... args) const {
    return insert_all<U>(amulet::with(), indices, std::forward<Args>(args)...);
  }
  template <class U = T, class... Args>
  Future<void> insert_all(std::initializer_list<detail::IndexOf<U>> indices, Args&&... args) const {
    return insert_all<U>(amulet::with(), indices, std::forward<Args>(args)...);
  }
  template <class U = T, class... Options,
            std::ranges::input_range Indices = std::initializer_list<detail::IndexOf<U>>,
            class... Args>
  Future<void> insert_all(const detail::With<Options...>& options, Indices&& indices,
                          Args&&... args) const {
    if constexpr (check_class<U, Args...>()) {
      detail::Choices choices = options.choices_for_one();
      if (!(std::is_same_v<Options, Priority> || ...)) choices.priority = this->handling_.priority;
      return detail::insert_into(this->identity_.id, this->keys_of(indices), choices,
                                 detail::element_constructor_of<T, U, Args...>(),
                                 detail::pack_construction(std::forward<Args>(args)...));
    } else {
      return {};
    }
  }

  /// These two throw for a sparse array.
  template <class U = T>
  detail::IndexOf<U> shape() const {
    const std::vector<int>& extents = dense_shape().extents();
    if constexpr (std::integral<detail::IndexOf<U>>) {
      return extents[0];
    } else {
      detail::IndexOf<U> shape;
      for (std::size_t d = 0; d < shape.size(); ++d) shape[d] = extents[d];
      return shape;
    }
  }
  /// The number of indices in the shape, live or not.
  std::uint64_t size() const { return dense_shape().count(); }

  void pup(auto& p) { p | this->identity_.id | this->identity_.shape | this->handling_; }

 private:
  friend detail::WholeProxy<T, Array>;

  template <class U, class... Args>
  static consteval bool check_class() {
    if constexpr (!std::is_convertible_v<U*, T*>) {
      static_assert(std::is_convertible_v<U*, T*>,
                    "amulet: an element's class must be its array's, or derive from that.");
      return false;
    } else if constexpr (detail::check_construction<U, Args...>()) {
      constexpr bool kIsElement =
          std::is_base_of_v<Element<typename T::element_type, typename T::index_type>, T>;
      static_assert(kIsElement, "amulet: the class of an Array must derive from Element.");
      return kIsElement;
    } else {
      return false;
    }
  }

  const detail::Shape& dense_shape() const {
    if (!this->identity_.shape) detail::reject_shapeless();
    return this->identity_.shape;
  }
  [[gnu::always_inline]] detail::Key key_of(const auto& index) const {
    return detail::key_of(index, this->identity_.shape, typeid(T));
  }
};

}  // namespace amulet
