// define_strategy: adds a kind of strategy to those that `via`, +via and +config know.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#include "amulet/comlib/strategy.hpp"
#include "amulet/runtime/scheduler/extension.hpp"

namespace amulet::detail {

struct StrategyOption {
  std::string name;
  std::string help;
  std::function<std::string()> get;
  /// Throws an Error that says all but where the text came from.
  std::function<void(std::string_view)> set;
};

}  // namespace amulet::detail

namespace amulet::comlib {

/// A strategy's `options(OptionList&)` names the fields that +via and +config may set.
class OptionList {
 public:
  void number(std::string name, int& field, int least, int most, std::string help);
  /// In bytes, written with an optional K, M or G.
  void size(std::string name, std::size_t& field, std::size_t least, std::string help);
  /// Written with ns, us, ms or s.
  void time(std::string name, Duration& field, std::string help);
  /// An enumeration whose values count from 0.
  template <class Enum>
  void choice(std::string name, Enum& field, std::vector<std::string> names, std::string help) {
    add_choice(
        std::move(name), [&field] { return static_cast<std::size_t>(field); },
        [&field](std::size_t position) { field = static_cast<Enum>(position); }, std::move(names),
        std::move(help));
  }

  friend const std::vector<detail::StrategyOption>& entries_of(const OptionList& list) {
    return list.entries_;
  }

 private:
  void add_choice(std::string name, std::function<std::size_t()> get,
                  std::function<void(std::size_t)> set, std::vector<std::string> names,
                  std::string help);

  std::vector<detail::StrategyOption> entries_;
};

}  // namespace amulet::comlib

namespace amulet::detail {

using PackedValue = std::vector<std::byte>;

/// A kind's values are handled packed. `edit` takes null for the default one.
struct StrategyKind {
  std::string name;
  std::string help;
  const std::type_info* type = nullptr;
  PackedValue (*edit)(const PackedValue*,
                      const std::function<void(const comlib::OptionList&)>&) = nullptr;
  std::unique_ptr<comlib::Strategy> (*make)(const PackedValue&, comlib::Link&) = nullptr;
};

template <class S>
StrategyKind strategy_kind(std::string name, std::string help) {
  return {std::move(name), std::move(help), &typeid(S),
          [](const PackedValue* packed, const std::function<void(const comlib::OptionList&)>& use) {
            S value = packed == nullptr ? S{} : unpack<S>(*packed);
            comlib::OptionList list;
            if constexpr (requires { value.options(list); }) value.options(list);
            use(list);
            return pack(value);
          },
          [](const PackedValue& packed, comlib::Link& link) -> std::unique_ptr<comlib::Strategy> {
            return unpack<S>(packed).make(link);
          }};
}

void add_strategy_kind(StrategyKind kind);

/// A route's rounds are the runtime's business, so they go on whichever kind replaces the default.
struct RoundsSpec {
  comlib::Descriptor descriptor;
  Callback<> on_finish;
};

/// Throws for a type that was not defined, or an option that is out of range.
Route intern_route(std::string_view name, const std::type_info& type, PackedValue value,
                   PackedValue rounds);

/// What `via` calls.
template <class S>
Route make_route(const Selection& own, std::string_view name, S value) {
  constexpr bool kIsStrategy = requires(comlib::Link& link) { value.make(link); };
  static_assert(kIsStrategy, "amulet: via takes a strategy's value, such as comlib::Tree{}.");
  PackedValue rounds;
  if constexpr (requires { value.sources, value.destinations, value.on_finish; }) {
    if (!value.sources) value.sources = comlib::Members(Selection{own.whole, nullptr});
    rounds =
        pack(RoundsSpec{{std::exchange(value.sources, {}), std::exchange(value.destinations, {})},
                        std::exchange(value.on_finish, {})});
  }
  return intern_route(name, typeid(S), pack(value), std::move(rounds));
}

std::unique_ptr<Extension> make_comlib_extension();
inline constexpr const auto& comlib_registered =
    at_load<&register_extension, &make_comlib_extension>;

}  // namespace amulet::detail

namespace amulet::comlib {

/// `S` is a puppable value with `std::unique_ptr<Strategy> make(Link&) const`, and perhaps
/// `void options(OptionList&)`. Call it before `run`, in every process.
template <class S>
void define_strategy(std::string kind, std::string help = {}) {
  detail::add_strategy_kind(detail::strategy_kind<S>(std::move(kind), std::move(help)));
}

}  // namespace amulet::comlib
