// The table of everything that a message can name. It fills itself before main() runs.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <typeinfo>

#include "amulet/runtime/machine/message.hpp"

namespace amulet::detail {

class Pe;
struct Actor;

/// Wraps a pointer to a member or function, so that its name can be read from `typeid`.
template <auto Pointer>
struct Named {};

struct Handler {
  using Run = void (*)(Pe&, const Message&);
  using Invoke = void (*)(Actor&, const Body&);

  /// `identity` is what makes it differ from all others, in this build and in later ones.
  Handler(const std::type_info& identity, const std::type_info& label, Run run, const void* table,
          Invoke invoke, bool only_stores);

  /// "Tile::advance" if the label is a `Named`, and otherwise the name of its type.
  std::string name() const;

  template <class Table>
  const Table& as() const {
    return *static_cast<const Table*>(table);
  }

  Run run;            ///< Null for an entry that only lends its table.
  Invoke invoke;      ///< If set, all that `run` does once it has found the object.
  const void* table;  ///< Its layer's own functions, of a type that the users of this entry know.
  /// It runs no method, so whoever it wakes can wait for the other messages of its batch.
  bool only_stores;
  HandlerId id = 0;   ///< Differs between builds: for messages only.
  std::uint64_t key;  ///< A hash of the identity: for whatever may be stored.
  const std::type_info* identity;
  const std::type_info* label;
  Handler* next;
};

template <class Entry>
consteval Handler::Invoke invoke_of() {
  if constexpr (requires { Entry::invoke; }) return Entry::invoke;
  return nullptr;
}

/// Naming this registers `Entry`, which has `Label`, `run`, `table`, and perhaps `invoke` and
/// `kOnlyStores`.
template <class Entry>
inline Handler handler_of{typeid(Entry), typeid(typename Entry::Label), Entry::run,
                          static_cast<const void*>(&Entry::table), invoke_of<Entry>(),
                          requires {requires Entry::kOnlyStores;
}  // namespace amulet::detail
}
;

/// Every handler, by id. The first call numbers them, and throws if two have one identity.
std::span<const Handler* const> all_handlers();
/// Differs between programs whose handlers do.
std::uint64_t handlers_digest();
/// Throws if this program has no such handler.
const Handler& handler_with_key(std::uint64_t key);
const Handler& handler_with_id(HandlerId id);

std::uint64_t hash_bytes(Bytes bytes);

}  // namespace amulet::detail
