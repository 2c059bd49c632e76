// How each kind of single value is packed.
//
// A codec's `run(p, x)` sizes, packs or unpacks. Its `Parts` are the types that it visits, and
// its `Made` those that it must default-construct; both decide whether a type is puppable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "amulet/pup/access.hpp"
#include "amulet/pup/failure.hpp"
#include "amulet/pup/fields.hpp"

namespace amulet::detail {

template <class... Part>
struct Visits {
  using Parts = Types<Part...>;
  using Made = Types<>;
};

template <class... Part>
struct Makes {
  using Parts = Types<Part...>;
  using Made = Parts;
};

/// Converts to a default-constructed T, so that an `emplace` can use a private constructor.
template <class T>
struct Fresh {
  operator T() const { return Access::make<T>(); }
};

/// Calls `emplace` with the arguments that make a default T.
template <class T, class Emplace>
decltype(auto) emplace_default(Emplace emplace) {
  if constexpr (std::is_default_constructible_v<T>) {
    return emplace();
  } else {
    return emplace(Fresh<T>{});
  }
}

struct BytesCodec : Visits<> {
  static void run(auto& p, auto& x) { p.raw(&x, sizeof x); }
};

struct EmptyCodec : Visits<> {
  static void run(auto& /*p*/, auto& /*x*/) {}
};

struct BoolCodec : Visits<> {
  template <class P, class T>
  [[gnu::always_inline]] static void run(P& p, T& x) {
    if constexpr (P::unpacking()) {
      std::uint8_t stored = 0;
      p.visit(stored);
      if (stored > 1) fail_unpack(p.subject(), "the input is corrupt: a bool is neither 0 nor 1");
      x = static_cast<T>(stored != 0);
    } else {
      const auto stored = static_cast<std::uint8_t>(x);
      p.visit(stored);
    }
  }
};

/// Records `flag`, and returns the recorded one.
bool pup_flag(auto& p, bool flag) {
  BoolCodec::run(p, flag);
  return flag;
}

/// The x87 format fills only 10 bytes of a long double. The rest is padding.
inline constexpr bool long_double_is_padded = std::numeric_limits<long double>::digits == 64;

struct PaddedFloatCodec : Visits<> {
  static void run(auto& p, long double& x) { p.raw(&x, 10); }
};

struct OwnPupCodec : Visits<> {
  template <class P, class T>
  [[gnu::always_inline]] static void run(P& p, T& x) {
    Hooks<T>::call_pup(p, x);
  }
};

struct BoostCodec : Visits<> {
  template <class P, class T>
  static void run(P& p, T& x) {
    BoostBridge<T>::value(p, x);
  }
};

struct BoostPointerCodec : Visits<> {
  template <class P, class T>
  static void run(P& p, T& x) {
    BoostBridge<std::remove_const_t<typename T::element_type>>::pointer(p, x);
  }
};

template <class T>
struct AggregateCodec {
  using Parts = FieldTypes<T>;
  using Made = Types<>;
  static void run(auto& p, T& x) {
    ArityOf<T>::visit(x, [&p](auto /*types*/, auto&... field) { (p.visit(field), ...); });
  }
};

template <class Item>
struct ArrayCodec : Visits<Item> {
  static void run(auto& p, auto& x) {
    for (Item& item : x) p.visit(item);
  }
};

template <class Real>
struct ComplexCodec : Visits<Real> {
  static void run(auto& p, auto& x) { p.visit(reinterpret_cast<Real(&)[2]>(x)); }
};

template <class... Item>
struct TupleCodec : Visits<Item...> {
  static void run(auto& p, auto& x) {
    std::apply([&](auto&... item) { (p.visit(item), ...); }, x);
  }
};

template <class Value>
struct OptionalCodec : Makes<Value> {
  template <class P>
  static void run(P& p, auto& x) {
    const bool present = pup_flag(p, x.has_value());
    if constexpr (P::unpacking()) {
      x.reset();
      if (present) emplace_default<Value>([&x](auto... fresh) { x.emplace(fresh...); });
    }
    if (present) p.visit(*x);
  }
};

template <class... Choice>
struct VariantCodec : Makes<Choice...> {
  using Variant = std::variant<Choice...>;

  template <class P>
  static void run(P& p, Variant& x) {
    if (!P::unpacking() && x.valueless_by_exception()) {
      fail_pack(p.subject(), "a variant has lost its value to an exception");
    }
    auto index = static_cast<std::uint16_t>(x.index());
    p.visit(index);
    if (index >= sizeof...(Choice)) {
      fail_unpack(p.subject(), "the input is corrupt: a variant has no such alternative");
    }
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      ((I == index ? choose<I>(p, x) : void()), ...);
    }(std::index_sequence_for<Choice...>{});
  }

  template <std::size_t I, class P>
  static void choose(P& p, Variant& x) {
    if constexpr (P::unpacking()) {
      emplace_default<std::variant_alternative_t<I, Variant>>(
          [&x](auto... fresh) { x.template emplace<I>(fresh...); });
    }
    p.visit(*std::get_if<I>(&x));
  }
};

/// For a type that is packed as another: `View::get` makes that one, and `View::set` takes it.
template <class Stored, class View>
struct ViewCodec : Makes<Stored> {
  template <class P>
  static void run(P& p, auto& x) {
    if constexpr (P::unpacking()) {
      auto stored = Access::make<Stored>();
      p.visit(stored);
      View::set(x, std::move(stored));
    } else {
      const Stored& stored = View::get(x);
      p.visit(stored);
    }
  }
};

struct Rebuilt {
  template <class T>
  static void set(T& x, auto stored) {
    x = T(std::move(stored));
  }
};
struct DurationView : Rebuilt {
  static auto get(const auto& x) { return x.count(); }
};
struct TimePointView : Rebuilt {
  static auto get(const auto& x) { return x.time_since_epoch(); }
};
struct PathView : Rebuilt {
  static const auto& get(const auto& x) { return x.native(); }
};
struct AtomicView {
  static auto get(const auto& x) { return x.load(); }
  static void set(auto& x, auto stored) { x.store(stored); }
};

std::string write_text(void (*write)(std::ostream&, const void*), const void* x);
bool read_text(void (*read)(std::istream&, void*), void* x, const std::string& text);

/// A random distribution shows its whole state only to a stream, so it needs <istream>.
struct DistributionCodec : Visits<> {
  template <class P, class T>
  static void run(P& p, T& x) {
    if constexpr (P::unpacking()) {
      std::string text;
      p.visit(text);
      if (!read_text([](std::istream& in, void* to) { in >> *static_cast<T*>(to); }, &x, text)) {
        fail_unpack(p.subject(), "the input is corrupt: it holds no random distribution");
      }
    } else {
      const std::string text = write_text(
          [](std::ostream& out, const void* from) { out << *static_cast<const T*>(from); }, &x);
      p.visit(text);
    }
  }
};

/// Guards `given`, which is about to travel as a `T`, against being an object of a derived class.
/// Only a virtual function could tell what was lost, so without one this is a warning.
template <class T, class Given>
[[gnu::always_inline]] inline void expect_unsliced(Subject subject, const Given& given) {
  if constexpr (!std::is_class_v<T> || !std::is_class_v<Given>) {
    return;
  } else if constexpr (!std::is_base_of_v<T, Given>) {
    if constexpr (requires(T& optional) { optional.emplace(), optional.has_value(), *optional; }) {
      expect_unsliced<std::remove_cvref_t<decltype(*std::declval<T&>())>>(subject, given);
    }
  } else if constexpr (std::is_polymorphic_v<T>) {
    if (typeid(given) != typeid(T)) fail_sliced(subject, typeid(T), typeid(given));
  } else if constexpr (sizeof(Given) > sizeof(T)) {
    [[maybe_unused]] static const bool warned = (warn_sliced(typeid(T), typeid(Given)), true);
  }
}

}  // namespace amulet::detail
