// What the proxies of whole arrays and groups have in common.
#pragma once

#include <compare>
#include <initializer_list>
#include <ranges>
#include <type_traits>
#include <vector>

#include "amulet/runtime/api/many.hpp"
#include "amulet/runtime/api/section.hpp"

namespace amulet::detail {

/// For `T`'s index type in a signature, where `T` may still be incomplete.
template <class T>
using IndexOf = typename T::index_type;

[[noreturn]] void reject_stride();

/// The indices from `first` up to but not including `end`, in steps of `stride`.
template <DenseIndex I>
std::vector<I> strided_indices(const I& first, const I& end, const I& stride) {
  std::vector<I> all;
  if constexpr (std::integral<I>) {
    if (stride < 1) reject_stride();
    for (I index = first; index < end; index += stride) {
      all.push_back(index);
      if (end - index <= stride) break;
    }
  } else {
    all.push_back(first);
    for (std::size_t d = 0; d < I::size(); ++d) {
      const std::vector<int> steps = strided_indices(first[d], end[d], stride[d]);
      for (I index : std::exchange(all, {})) {
        for (const int step : steps) {
          index[d] = step;
          all.push_back(index);
        }
      }
    }
  }
  return all;
}

/// `Self` has `key_of(index)`.
template <class T, class Self>
class WholeProxy : public Many<T, Self> {
 public:
  /// Throws for an index that cannot exist.
  template <class U = T>
  [[gnu::always_inline]] Proxy<T> operator[](const IndexOf<U>& index) const {
    return Proxy<T>(identity_.id, self().key_of(index), this->handling_);
  }

  template <std::ranges::input_range Indices>
  Section<T> section(Indices&& indices) const {
    return {identity_, this->handling_, keys_of(indices)};
  }
  template <class U = T>
  Section<T> section(std::initializer_list<IndexOf<U>> indices) const {
    return {identity_, this->handling_, keys_of(indices)};
  }
  /// From `first` up to but not including `end`, in each dimension.
  template <class U = T>
  Section<T> section(const IndexOf<U>& first, const IndexOf<U>& end,
                     const IndexOf<U>& stride) const {
    return section(strided_indices(first, end, stride));
  }

  /// Calling it broadcasts.
  template <auto M>
  auto callback() const {
    Target target{.kind = Target::Kind::collection, .address = {identity_.id, {}, this->handling_}};
    if constexpr (check_method<T, M>()) {
      target.method_key = handler_of<FanoutEntry<T, M, NoAnswer>>.key;
    }
    return callback_for(ParametersOf<M>{}, std::move(target));
  }

  /// Ready when every member has been constructed. Messages need not wait for it; `local()` does.
  Future<void> ready() const { return await_members(identity_.id); }
  /// Ready when every member is gone. Broadcasts that this PE made earlier still run.
  Future<void> destroy() const { return destroy_collection(identity_.id); }

  explicit operator bool() const { return identity_.id != 0; }
  friend Selection selection_of(const WholeProxy& proxy) { return {proxy.identity_, nullptr}; }
  friend bool operator==(const WholeProxy& a, const WholeProxy& b) {
    return a.identity_.id == b.identity_.id;
  }
  friend auto operator<=>(const WholeProxy& a, const WholeProxy& b) {
    return a.identity_.id <=> b.identity_.id;
  }

 protected:
  WholeProxy() = default;

  std::vector<Key> keys_of(auto& indices) const {
    std::vector<Key> keys;
    for (auto&& index : indices) {
      keys.push_back(self().key_of(convert_implicitly<IndexOf<T>>(index)));
    }
    return keys;
  }

  Identity identity_;

 private:
  friend Many<T, Self>;
  friend ProxyAccess;

  const Self& self() const { return static_cast<const Self&>(*this); }

  void dispatch(const Handler& method, OwnedBody arguments, const Reply& reply) const {
    detail::broadcast(identity_.id, this->handling_, method, std::move(arguments), reply);
  }
};

}  // namespace amulet::detail
