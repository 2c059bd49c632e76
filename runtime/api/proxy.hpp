// Proxy<T>, the address of one object, wherever it is.
#pragma once

#include <compare>
#include <concepts>
#include <tuple>
#include <utility>
#include <variant>

#include "amulet/runtime/api/callback.hpp"
#include "amulet/runtime/api/entries.hpp"
#include "amulet/runtime/api/with.hpp"

namespace amulet {

template <class T>
class Proxy {
 public:
  Proxy() = default;
  explicit Proxy(detail::Address address) : address_(std::move(address)) {}
  [[gnu::always_inline]] Proxy(std::uint64_t collection, detail::Key key,
                               const detail::Handling& handling)
      : address_(collection, std::move(key), handling) {}
  Proxy(const Proxy&) = default;
  Proxy& operator=(const Proxy&) = default;
  Proxy(Proxy&& other) noexcept : address_(other.address_.take()) {}
  Proxy& operator=(Proxy&& other) noexcept {
    address_ = other.address_.take();
    return *this;
  }
  /// A proxy converts to one of a base class, as a pointer does.
  template <class Derived>
    requires(!std::same_as<Derived, T> && std::derived_from<Derived, T>)
  Proxy(const Proxy<Derived>& other) : address_(other.address_) {}

  /// Runs `M` on the object, some time after this returns.
  template <auto M, class... Args>
  [[gnu::always_inline]] void send(Args&&... args) const {
    if constexpr (detail::check_send<T, M, Args...>()) {
      detail::send_for(detail::ParametersOf<M>{},
                       {address_, detail::handler_of<detail::SendEntry<T, M>>},
                       std::forward<Args>(args)...);
    }
  }

  /// The same, with a future of the method's result or exception.
  template <auto M, class... Args>
  Future<detail::ResultOfMethod<M>> call(Args&&... args) const {
    if constexpr (detail::check_call<T, M, Args...>()) {
      return detail::call_for<detail::ResultOfMethod<M>>(
          detail::ParametersOf<M>{}, {address_, detail::handler_of<detail::CallEntry<T, M>>},
          std::forward<Args>(args)...);
    } else {
      return {};
    }
  }

  template <auto M>
  auto callback() const {
    detail::Target target{.kind = detail::Target::Kind::object, .address = address_};
    if constexpr (detail::check_method<T, M>()) {
      target.method_key = detail::handler_of<detail::SendEntry<T, M>>.key;
    }
    return detail::callback_for(detail::ParametersOf<M>{}, std::move(target));
  }

  /// The object if it is on this PE, and else null. Valid until the caller returns or suspends.
  T* local() const {
    detail::Object* object = detail::find_local(address_);
    return object == nullptr ? nullptr : &detail::instance_of<T>(*object);
  }

  /// Ready when the object is gone, which waits for its live methods.
  Future<void> destroy() const {
    static_assert(
        requires(T& object) { object.destroy(); },
        "amulet: a branch cannot be destroyed alone; destroy its group.");
    return detail::destroy_object(address_);
  }

  [[nodiscard]] Proxy with(Priority priority) const& { return Proxy(*this).with(priority); }
  [[nodiscard]] Proxy with(Priority priority) && {
    Proxy changed = std::move(*this);
    changed.address_.handling.priority = priority.value;
    return changed;
  }

  /// For InOrder.
  [[nodiscard]] Proxy with(std::derived_from<detail::InOrderOption> auto /*in_order*/) const {
    Proxy changed = *this;
    changed.address_.handling.route.set_in_order(true);
    return changed;
  }

  /// Whether it was given an object, not whether that object exists.
  explicit operator bool() const { return address_.collection != 0; }
  /// Proxies of one object are equal, whatever their priorities.
  friend bool operator==(const Proxy& a, const Proxy& b) { return a.object() == b.object(); }
  friend auto operator<=>(const Proxy& a, const Proxy& b) { return a.object() <=> b.object(); }

  [[gnu::always_inline]] void pup(auto& p) {
    p | address_.collection | address_.key | address_.handling.priority | address_.handling.route;
  }

 private:
  template <class>
  friend class Proxy;

  std::tuple<const std::uint64_t&, const detail::Key&> object() const {
    return {address_.collection, address_.key};
  }

  detail::Address address_;
};

}  // namespace amulet
