// spawn<T>, which makes a lone chare.
#pragma once

#include <type_traits>
#include <utility>

#include "amulet/runtime/api/element.hpp"
#include "amulet/runtime/objects/chares.hpp"

namespace amulet {

/// Constructs a T from `args` on whichever PE runs out of work, or on the one that `OnPe` names.
/// The proxy can be used at once. The chare lives until it is destroyed.
template <class T, class... Options, class... Args>
Proxy<T> spawn(detail::With<Options...> options, Args&&... args) {
  if constexpr (detail::check_construction<T, Args...>()) {
    static_assert(std::is_base_of_v<Chare<typename T::element_type>, T>,
                  "amulet: the class given to spawn must derive from Chare.");
    const detail::Choices choices = options.choices_for_one();
    return Proxy<T>(detail::spawn_chare(
        {detail::handler_of<detail::ClassEntry<T>>, detail::constructor_of<T, Args...>(),
         choices.priority, choices.pe},
        detail::stage<detail::ConstructorWire<Args>>(std::forward<Args>(args))...));
  } else {
    return {};
  }
}

template <class T, class... Args>
Proxy<T> spawn(Args&&... args) {
  return spawn<T>(with(), std::forward<Args>(args)...);
}

}  // namespace amulet
