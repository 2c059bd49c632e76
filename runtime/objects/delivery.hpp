// Messages to one object: sending them, and finding the object when they arrive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <typeinfo>

#include "amulet/runtime/messages/handlers.hpp"
#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/messages/sender.hpp"
#include "amulet/runtime/objects/object.hpp"
#include "amulet/runtime/objects/route.hpp"

namespace amulet::detail {

/// How a proxy's messages travel. A send copies it, and tests it, as one word.
struct Handling {
  Handling() = default;
  explicit Handling(int priority) : priority(priority) {}
  [[gnu::always_inline]] Handling(const Handling& other) {
    std::memcpy(static_cast<void*>(this), static_cast<const void*>(&other), sizeof other);
    route.count_copy();
  }
  Handling& operator=(const Handling&) = default;

  [[gnu::always_inline]] bool is_plain() const {
    std::uint64_t word = 0;
    std::memcpy(&word, static_cast<const void*>(this), sizeof word);
    return word == 0;
  }

  friend auto operator<=>(const Handling&, const Handling&) = default;

  void pup(auto& p) { p | priority | route; }

  Route route;
  int priority = 0;
};

struct Address {
  Address() = default;
  [[gnu::always_inline]] Address(std::uint64_t collection, Key key, const Handling& handling = {})
      : handling(handling), collection(collection), key(std::move(key)) {}

  void pup(auto& p) { p | collection | key | handling; }

  /// Moves from this. If it loses its key it is left empty, so that it cannot name another object.
  [[gnu::always_inline]] Address take() {
    if (key.is_number()) return *this;
    return {std::exchange(collection, 0), std::move(key), handling};
  }

  friend auto operator<=>(const Address&, const Address&) = default;

  /// It comes first, as its copy may make a call, after which the other two would be read again.
  Handling handling;
  std::uint64_t collection = 0;
  Key key;
};

/// The table of a handler whose messages are addressed to an object.
struct Method {
  /// Tells whoever awaits the message that it will never run. Null if nobody does.
  void (*bounce)(const Message&, const std::string& reason) = nullptr;
  /// For an inbox: which one of an object whose root class is `root_type`.
  const void* (*inbox_of)(Object&) = nullptr;
  const std::type_info* root_type = nullptr;
};

/// Whether a message to `address` needs no more than a short header.
[[gnu::always_inline]] inline bool is_short(const Address& address) {
  return address.key.is_number() && address.handling.is_plain();
}

/// Starts a short message, if its map has a formula and its object is at home. It makes no call.
template <std::uint64_t Flags>
[[gnu::always_inline]] inline Opening try_open_by_formula(Sender& sender, std::uint64_t collection,
                                                          std::uint64_t number, HandlerId method,
                                                          std::size_t size) {
  const KnownCollection& last = sender.last_collection;
  if (last.id == collection && last.formula && !last.moved->may_hold(number)) [[likely]] {
    const Message front{.handler = method, .index = last.alias, .target = number};
    return sender.try_open_short<Flags>(last.formula.home_of(number), front, size);
  }
  return {};
}

/// These start a message to an object in its lane. They fail if the message is too large, is in
/// order, or must wait for its collection. Each is a function of its own so that it saves only
/// the registers that it needs. `Flags` are those of the record; `open_as` ignores `attention`.
template <std::uint64_t Flags>
Opening open_as(Sender& sender, const Address& address, HandlerId method, std::size_t size);
/// For a message that has a priority, a packed key or a strategy.
Opening open_handled(Sender& sender, const Address& address, HandlerId method, std::size_t size);
Opening open_attended(Sender& sender, const Address& address, const Handler& method,
                      std::size_t size);

/// A destination for `emit`.
struct MethodCall {
  /// Where the map has a formula, this is all of `open_as` that a send needs.
  [[gnu::always_inline]] OpenRecord open(std::size_t size) const {
    // These come first, as the compiler keeps no memory in a register across an atomic load.
    const bool has_short_header = is_short(address);
    const std::uint64_t collection = address.collection;
    const std::uint64_t number = address.key.number();
    Sender& sender = *current_sender;
    if ((sender.attention() | method.is_diverted()) != 0) [[unlikely]] {
      return open_attended(sender, address, method, size);
    }
    if (!has_short_header) return open_handled(sender, address, method.id, size);
    if (const Opening opening = try_open_by_formula<0>(sender, collection, number, method.id, size))
        [[likely]] {
      return {opening, opening.body - record::kHeaderBytes, opening.lane->open_word};
    }
    return open_as<0>(sender, address, method.id, size);
  }
  bool prepare_to_send() const;
  void send(const Body& body) const;
  /// For a handler that calls `locate` itself, and gets `fields` from that. It takes no strategy,
  /// keeps no order, and issues no ticket of its own.
  void send_wrapped(const Body& body, Bytes fields, const Ticket& ticket) const;

  const Address& address;
  const Handler& method;
};

/// The `run` of a Method's handler. The scheduler calls it only for a message that it could not
/// give to a resident: one that has been forwarded, or whose object is not here.
void deliver(Pe& pe, const Message& message);
/// Gives a message to the object that it has been found to be for.
void run_on(Pe& pe, Object& object, const Handler& method, const Message& message);

/// The object that `message` is for, and in `fields` its handler's part of the head. If it is not
/// here, the message has been sent on or kept.
Object* locate(Pe& pe, const Message& message, Bytes& fields);
/// The `bounce` of a message whose body starts with a Reply.
void bounce_call(const Message& message, const std::string& reason);

/// Sends a message whose body starts with a Reply, and returns that reply's future. `verb` and
/// `named` are for reports.
template <class Result, class... Staged>
[[gnu::always_inline]] inline Future<Result> emit_call(const MethodCall& call, const char* verb,
                                                       const Handler* named, Staged&&... staged) {
  Expectation<Result> expected = expect<Result>(verb, named);
  const Reply reply = expected.reply;  // It is passed on in copies, so that it stays in registers.
  try {
    emit(call, Reply(reply), staged...);
  } catch (...) {
    forget_reply(Reply(reply));
    throw;
  }
  return std::move(expected.future);
}

/// The running object has sent all of its messages for the route's present round.
void end_round(const Route& route);
/// Ready when the last round that the running object ended has finished.
Future<void> round_done(const Route& route);

Object* find_local(const Address& address);
/// Ready when the object has been destroyed.
Future<void> destroy_object(const Address& address);

}  // namespace amulet::detail
