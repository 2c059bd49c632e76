// Picks the codec of a type, and says whether and why not it can be packed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "amulet/pup/access.hpp"
#include "amulet/pup/codecs.hpp"
#include "amulet/pup/containers.hpp"
#include "amulet/pup/fields.hpp"
#include "amulet/pup/pointers.hpp"

namespace amulet::detail {

enum class Verdict : std::uint8_t { puppable, pointer, inherits_pup, unpuppable };

template <Verdict Why>
struct Refusal {};

template <class T>
consteval auto pick_codec();

template <class T>
using CodecOf = decltype(pick_codec<std::remove_cv_t<T>>());

template <class T>
consteval bool flat();

/// The packed form of T is its sizeof(T) bytes in memory, and any such bytes are a T.
template <class T>
constexpr bool is_flat = flat<std::remove_cv_t<T>>();

/// T has a member pup that it declares itself, a free pup, or a Boost serialize.
template <class T>
constexpr bool has_own_pup =
    std::is_same_v<CodecOf<T>, OwnPupCodec> || std::is_same_v<CodecOf<T>, BoostCodec>;

template <class T>
constexpr bool only_inherits_pup = std::is_same_v<CodecOf<T>, Refusal<Verdict::inherits_pup>>;

template <class T>
consteval bool name_starts_with(std::string_view prefix) {
  const char* name = __PRETTY_FUNCTION__;
  while (*name != '=') ++name;  // "... [T = NAME]"
  return std::string_view(name + 2, prefix.size()) == prefix;
}

/// Library types are known by their members, so that their headers need not be included. A user's
/// class with the same members may hold more, and is never taken for one. Nor is a class of Boost's
/// with a member serialize, such as a sparse vector.
template <class T>
concept FromLibrary =
    std::is_class_v<T> &&
    (name_starts_with<T>("std::") || (name_starts_with<T>("boost::") && !NamesSerialize<T>));

template <class T>
struct Standard {};
template <class Item, std::size_t N>
struct Standard<std::array<Item, N>> {
  using Codec = ArrayCodec<Item>;
};
template <class First, class Second>
struct Standard<std::pair<First, Second>> {
  using Codec = TupleCodec<First, Second>;
};
template <class... Item>
struct Standard<std::tuple<Item...>> {
  using Codec = TupleCodec<Item...>;
};
template <class... Choice>
struct Standard<std::variant<Choice...>> {
  using Codec = VariantCodec<Choice...>;
};

template <class Object, template <class> class Shared, class Pointee>
auto shared_codec(const Shared<Pointee>&) -> SharedCodec<Shared, Object>;

template <class T>
consteval auto pick_pointer_codec() {
  using Object = std::remove_const_t<typename T::element_type>;
  if constexpr (!requires(T& x) { *x; } && !requires(T& x) { *x.lock(); }) {
    return Refusal<Verdict::unpuppable>{};  // It points to void, or to an array of unknown size.
  } else if constexpr (requires {
                         requires !name_starts_with<typename T::deleter_type>(
                             "std::default_delete<");
                       }) {
    return Refusal<Verdict::unpuppable>{};
  } else if constexpr (std::is_same_v<CodecOf<Object>, BoostCodec>) {
    return BoostPointerCodec{};
  } else if constexpr (requires(T& x) { x.release(); }) {
    return UniqueCodec<Object>{};
  } else if constexpr (requires(T& x) { x.lock(); }) {
    return decltype(shared_codec<Object>(std::declval<T&>().lock())){};
  } else {
    return decltype(shared_codec<Object>(std::declval<T&>())){};
  }
}

template <class T, class... Rule>
consteval auto pick_keyed_codec() {
  if constexpr (requires { typename T::mapped_type; }) {
    return KeyedCodec<T, Types<Rule...>, typename T::mapped_type>{};
  } else {
    return KeyedCodec<T, Types<Rule...>>{};
  }
}

/// Returns nothing for a library type that has no codec here.
template <class T, class Item = typename T::value_type>
consteval auto pick_holder_codec() {
  if constexpr (requires { typename T::key_compare; }) {
    return pick_keyed_codec<T, typename T::key_compare>();
  } else if constexpr (requires { typename T::hasher; }) {
    return pick_keyed_codec<T, typename T::hasher, typename T::key_equal>();
  } else if constexpr (requires(T& x) { x.flip(), x.resize(0); }) {
    return BitsCodec{};
  } else if constexpr (
      requires(T& x) { x.resize(0), x.data(); } || requires(T& x) { x.cshift(0); }) {
    if constexpr (is_flat<Item>) {
      return BlockCodec<Item>{};
    } else if constexpr (requires(T& x) { x.cshift(0); }) {
      return ValarrayCodec<Item>{};
    } else {
      return SequenceCodec<Item>{};
    }
  } else if constexpr (requires(T& x) { x.emplace_back(), x.clear(); }) {
    return SequenceCodec<Item>{};
  } else if constexpr (requires(T& x) { x.before_begin(); }) {
    return ForwardListCodec<Item>{};
  } else if constexpr (requires(T& x) { x.top(), std::declval<typename T::value_compare*>(); }) {
    return AdaptorCodec<T, typename T::value_compare>{};
  } else if constexpr (requires(T& x) { x.pop(), std::declval<typename T::container_type*>(); }) {
    return AdaptorCodec<T>{};
  } else if constexpr (requires(T& x) { x.has_value(), x.reset(); }) {
    return OptionalCodec<Item>{};
  } else if constexpr (name_starts_with<T>("std::complex<")) {
    return ComplexCodec<Item>{};
  } else if constexpr (requires(T& x) { x.is_lock_free(); }) {
    return ViewCodec<Item, AtomicView>{};
  } else if constexpr (requires(T& x) { x.native(), x.filename(); }) {
    return ViewCodec<typename T::string_type, PathView>{};
  } else if constexpr (requires(T& x) { x.remove_prefix(0); } || requires(T& x) { x.subspan(0); }) {
    return Refusal<Verdict::pointer>{};
  }
}

/// Returns nothing for a library type that has no codec here.
template <class T>
consteval auto pick_library_codec() {
  if constexpr (requires { typename Standard<T>::Codec; }) {
    return typename Standard<T>::Codec{};
  } else if constexpr (requires(T& x) { x.use_count(); } || requires(T& x) { x.get_deleter(); }) {
    return pick_pointer_codec<T>();
  } else if constexpr (requires { typename T::value_type; }) {
    return pick_holder_codec<T>();
  } else if constexpr (name_starts_with<T>("std::bitset<")) {
    return BitsCodec{};
  } else if constexpr (name_starts_with<T>("std::reference_wrapper<")) {
    return Refusal<Verdict::pointer>{};
  } else if constexpr (requires(T& x) { x.time_since_epoch(); }) {
    return ViewCodec<typename T::duration, TimePointView>{};
  } else if constexpr (requires(T& x) { x.count(), T::period::den; }) {
    return ViewCodec<typename T::rep, DurationView>{};
  } else if constexpr (requires(T& x) { x.param(), x.reset(); }) {
    return DistributionCodec{};
  } else if constexpr (std::has_unique_object_representations_v<T> && (requires(T& x) {
                         x.discard(1);
                       } || (name_starts_with<T>("std::chrono::") && requires(T& x) { x.ok(); }))) {
    return BytesCodec{};  // A random engine, or a calendar date.
  }
}

template <class T>
consteval auto pick_scalar_codec() {
  if constexpr (std::is_enum_v<T>) {
    return pick_scalar_codec<std::underlying_type_t<T>>();
  } else if constexpr (std::is_same_v<T, bool>) {
    return BoolCodec{};
  } else if constexpr (std::is_same_v<T, long double> && long_double_is_padded) {
    return PaddedFloatCodec{};
  } else {
    return BytesCodec{};
  }
}

template <class T>
concept WideInteger = std::is_same_v<T, __int128_t> || std::is_same_v<T, __uint128_t>;

template <class T>
consteval auto pick_class_codec() {
  if constexpr (Hooks<T>::boost_serialize()) {
    return BoostCodec{};
  } else if constexpr (Hooks<T>::any_pup()) {
    return Refusal<Verdict::inherits_pup>{};
  } else if constexpr (std::is_empty_v<T> && !NamesPup<T>) {
    return EmptyCodec{};
  } else if constexpr (OpenAggregate<T> && !NamesPup<T>) {
    return AggregateCodec<T>{};
  } else {
    return Refusal<Verdict::unpuppable>{};
  }
}

// NOLINTBEGIN(bugprone-branch-clone): the order of the cases is their precedence.
template <class T>
consteval auto pick_codec() {
  if constexpr (std::is_arithmetic_v<T> || WideInteger<T>) {
    return pick_scalar_codec<T>();
  } else if constexpr (std::is_pointer_v<T> || std::is_member_pointer_v<T> ||
                       std::is_reference_v<T> || std::is_null_pointer_v<T> ||
                       std::is_function_v<T>) {
    return Refusal<Verdict::pointer>{};
  } else if constexpr (std::is_bounded_array_v<T>) {
    return ArrayCodec<std::remove_extent_t<T>>{};
  } else if constexpr (!std::is_class_v<T> && !std::is_union_v<T> && !std::is_enum_v<T>) {
    return Refusal<Verdict::unpuppable>{};
  } else if constexpr (Hooks<T>::member_pup() || Hooks<T>::free_pup()) {
    return OwnPupCodec{};
  } else if constexpr (std::is_enum_v<T>) {
    return pick_scalar_codec<T>();
  } else if constexpr (!FromLibrary<T>) {
    return pick_class_codec<T>();
  } else if constexpr (std::is_void_v<decltype(pick_library_codec<T>())>) {
    return pick_class_codec<T>();
  } else {
    return pick_library_codec<T>();
  }
}
// NOLINTEND(bugprone-branch-clone)

template <class T, class... Field>
consteval bool filled_by_flat(Types<Field...> /*fields*/) {
  return ((is_flat<Field> && !std::is_const_v<Field>) && ...) && (sizeof(Field) + ...) == sizeof(T);
}

template <class T, class Item>
consteval bool flat_by(ArrayCodec<Item> /*codec*/) {
  return is_flat<Item> && !std::is_const_v<Item> && !std::is_same_v<T, std::array<Item, 0>>;
}
template <class T, class Real>
consteval bool flat_by(ComplexCodec<Real> /*codec*/) {
  return is_flat<Real>;
}
template <class T, class Same>
consteval bool flat_by(AggregateCodec<Same> /*codec*/) {
  if constexpr (std::is_trivially_copyable_v<T>) return filled_by_flat<T>(FieldTypes<T>{});
  return false;
}
template <class T, class Codec>
consteval bool flat_by(Codec /*codec*/) {
  return std::is_same_v<Codec, BytesCodec> && !std::is_class_v<T>;
}

template <class T>
consteval bool flat() {
  return flat_by<T>(CodecOf<T>{});
}

/// `Outer` are the types on the way down to T, which a recursive type meets again.
template <class T, class... Outer>
consteval Verdict judge();

template <class... Outer, Verdict Why>
consteval Verdict judge_codec(Refusal<Why> /*codec*/) {
  return Why;
}

template <class... Outer, class... Part, class... Made>
consteval Verdict judge_parts(Types<Part...> /*parts*/, Types<Made...> /*made*/) {
  for (const Verdict part : {Verdict::puppable, judge<Part, Outer...>()...}) {
    if (part != Verdict::puppable) return part;
  }
  const bool writable = (!std::is_const_v<Part> && ...) && (Access::can_make<Made> && ...);
  return writable ? Verdict::puppable : Verdict::unpuppable;
}

template <class... Outer, class Codec>
consteval Verdict judge_codec(Codec /*codec*/) {
  return judge_parts<Outer...>(typename Codec::Parts{}, typename Codec::Made{});
}

template <class T, class... Outer>
consteval Verdict judge() {
  if constexpr ((std::is_same_v<T, Outer> || ...)) {
    return Verdict::puppable;
  } else {
    return judge_codec<T, Outer...>(CodecOf<T>{});
  }
}

template <class T>
constexpr Verdict verdict = judge<T>();

template <class T>
consteval bool packs_as_itself() {
  if constexpr (std::is_abstract_v<T>) {
    return false;
  } else {
    return verdict<T> == Verdict::puppable && Access::can_make<T>;
  }
}

/// Stands apart from check_puppable, which must stay callable after the assertion has failed.
template <class T>
void explain_refusal() {
  static_assert(verdict<T> != Verdict::pointer,
                "amulet: a pointer or reference cannot be packed, because an address means nothing "
                "on another PE; send the value, a std::unique_ptr or a proxy.");
  static_assert(verdict<T> != Verdict::inherits_pup,
                "amulet: this class only inherits its pup, which would lose its own members; give "
                "it a pup that calls its base's.");
  static_assert(verdict<T> != Verdict::unpuppable,
                "amulet: this type cannot be packed; give it, or the part of it that lacks them, a "
                "pup(auto& p) method and a default constructor.");
}

/// Whether T is puppable. If it is not, compilation fails with one sentence that says why.
template <class T>
consteval bool check_puppable() {
  using Plain = std::remove_cvref_t<T>;
  if constexpr (verdict<Plain> != Verdict::puppable) static_cast<void>(&explain_refusal<Plain>);
  return verdict<Plain> == Verdict::puppable;
}

}  // namespace amulet::detail
