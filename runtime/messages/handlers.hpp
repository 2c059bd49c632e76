// The table of everything that a message can name. It fills itself as the program, and each of
// its libraries, is loaded.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "amulet/runtime/machine/invariant.hpp"
#include "amulet/runtime/machine/message.hpp"
#include "amulet/runtime/messages/at_load.hpp"

/// The linker gives the program, and each shared library, one of its own.
extern "C" [[gnu::visibility("hidden")]] void* __dso_handle;  // NOLINT(*-reserved-identifier)

namespace amulet::detail {

class Pe;
struct Actor;

/// Wraps a pointer to a member or function, so that its name can be read from `typeid`.
template <auto Pointer>
struct Named {};

/// What a handler is for. The kind decides the type of its table.
enum class HandlerKind : std::uint8_t {
  runtime,   ///< A step of one of the runtime's protocols. No table.
  unlisted,  ///< The same, but statistics leave it out: it only holds or resumes other work.
  send,      ///< A user's method, whose result nobody awaits. This and the next four have a Method.
  store,     ///< A message for an Inbox, which runs no method.
  call,      ///< A method or an Inbox, with a Reply at the start of the body.
  destroy,   ///< Destroys one object.
  wrapper,   ///< Finds one object for the runtime, and has fields of its own in the head.
  fanout,    ///< A method for many targets: an OpenFanout.
  object_class,  ///< An ObjectClass.
  constructor,   ///< A Construct.
  map,           ///< A MakeUserPlacement.
  operation,     ///< A reduction's operation and value type: a ReadPartial.
};

/// Throws the Error for a handler that was loaded while the job ran. Until the next job starts,
/// such a handler has the id 0, which names one that calls this.
[[noreturn]] void reject_late_handler();

struct Handler {
  using Run = void (*)(Pe&, const Message&);
  using Invoke = void (*)(Actor&, const Body&);

  /// "Tile::advance" if the label is a `Named`, and otherwise the name of its type.
  std::string name() const;

  template <class Table>
  const Table& as() const {
    if (table == nullptr) reject_late_handler();
    invariant(!kCheckInvariants || *table_type == typeid(Table), "a table is read as its own type");
    return *static_cast<const Table*>(table);
  }

  /// Nonzero if some job of this process attaches a strategy to the method.
  [[gnu::always_inline]] std::uint32_t is_diverted() const {
    return __atomic_load_n(&diversions, __ATOMIC_RELAXED);
  }

  HandlerKind kind;
  Run run = nullptr;        ///< Null for a handler that no message names, and only lends its table.
  Invoke invoke = nullptr;  ///< For a handler of one object: what to do once the object is found.
  const void* table = nullptr;
  const std::type_info* table_type = nullptr;
  const std::type_info* identity;  ///< Differs from all others', in this build and in later ones.
  const std::type_info* label;
  std::size_t class_size = 0;    ///< For an object_class.
  bool is_runtimes = false;      ///< It names no type of the user's.
  HandlerId id = 0;              ///< Differs between builds: for messages only.
  std::uint32_t diversions = 0;  ///< The Diversions of it that live. See `is_diverted`.
  std::uint64_t key = 0;         ///< A hash of the identity: for whatever may be stored.
};

/// Is among the program's handlers for as long as it lives. `library` stands for the file that it
/// is in: a library with hidden visibility has copies of its own, which count as one handler.
struct RegisteredHandler : Handler {
  RegisteredHandler(const Handler& description, const void* library);
  RegisteredHandler(const RegisteredHandler&) = delete;
  RegisteredHandler& operator=(const RegisteredHandler&) = delete;
  ~RegisteredHandler();

  const void* library;
  RegisteredHandler* next = nullptr;
};

template <class Entry>
Handler describe_handler() {
  Handler handler{
      .kind = Entry::kind, .identity = &typeid(Entry), .label = &typeid(typename Entry::Label)};
  if constexpr (requires { Entry::run; }) handler.run = Entry::run;
  if constexpr (requires { Entry::invoke; }) handler.invoke = Entry::invoke;
  if constexpr (requires { Entry::table; }) {
    handler.table = static_cast<const void*>(&Entry::table);
    handler.table_type = &typeid(Entry::table);
  }
  if constexpr (Entry::kind == HandlerKind::object_class) handler.class_size = Entry::table.size;
  handler.is_runtimes = Entry::kind == HandlerKind::runtime ||
                        Entry::kind == HandlerKind::unlisted ||
                        Entry::kind == HandlerKind::destroy ||
                        Entry::kind == HandlerKind::wrapper || requires { Entry::is_runtimes; };
  return handler;
}

/// Naming this registers `Entry`, which has `kind` and `Label`, and whichever of `run`, `invoke`
/// and `table` its kind needs.
template <class Entry>
[[gnu::init_priority(kBeforeGlobals)]] inline RegisteredHandler handler_of{
    describe_handler<Entry>(), static_cast<const void*>(&__dso_handle)};

/// Numbers the handlers that are loaded now, unless another of these lives, and keeps the numbers
/// until the last one ends. Throws if messages could not tell two of them apart.
class HandlerNumbering {
 public:
  HandlerNumbering();
  HandlerNumbering(const HandlerNumbering&) = delete;
  HandlerNumbering& operator=(const HandlerNumbering&) = delete;
  ~HandlerNumbering();
};

/// While it lives, sends of these methods look for a strategy, and so the others need not. It must
/// end before the HandlerNumbering does.
class Diversion {
 public:
  /// `ids` is sorted.
  explicit Diversion(std::vector<HandlerId> ids) : ids_(std::move(ids)) { count(1); }
  Diversion(const Diversion&) = delete;
  Diversion& operator=(const Diversion&) = delete;
  ~Diversion() { count(-1); }

 private:
  void count(int change) const;

  std::vector<HandlerId> ids_;
};

/// Every handler, by id and so by key, as last numbered.
std::span<const Handler* const> all_handlers();
/// Differs between programs whose handlers do.
std::uint64_t handlers_digest();
/// Throws if this program has no such handler.
const Handler& handler_with_key(std::uint64_t key);
const Handler& handler_with_id(HandlerId id);

std::uint64_t hash_bytes(Bytes bytes);

}  // namespace amulet::detail
