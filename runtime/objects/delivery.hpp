// Messages to one object: sending them, and finding the object when they arrive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <typeinfo>

#include "amulet/runtime/machine/lane.hpp"
#include "amulet/runtime/messages/handlers.hpp"
#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/objects/object.hpp"
#include "amulet/runtime/objects/route.hpp"

namespace amulet::detail {

/// How a proxy's messages travel.
struct Handling {
  int priority = 0;
  Route route{};

  friend auto operator<=>(const Handling&, const Handling&) = default;
};

struct Address {
  std::uint64_t collection = 0;
  Key key;
  Handling handling;

  friend auto operator<=>(const Address&, const Address&) = default;
};

/// The table of a handler whose messages are addressed to an object.
struct Method {
  /// Tells whoever awaits the message that it will never run. Null if nobody does.
  void (*bounce)(const Message&, const std::string& reason) = nullptr;
  /// For an inbox: which one of an object whose root class is `root_type`.
  const void* (*inbox_of)(Object&) = nullptr;
  const std::type_info* root_type = nullptr;
};

/// A destination for `emit`.
struct MethodCall {
  Opening open(std::size_t size) const;
  /// `fields` go in the head, for a handler that calls `locate` itself.
  void send(const Body& body, Bytes fields = {}) const;

  const Address& address;
  const Handler& method;
};

/// The `run` of a Method's handler.
void deliver(Pe& pe, const Message& message);
/// The object that `message` is for, and in `fields` its handler's part of the head. If it is not
/// here, the message has been sent on or kept.
Object* locate(Pe& pe, const Message& message, Bytes& fields);
/// The `bounce` of a message whose body starts with a Reply.
void bounce_call(const Message& message, const std::string& reason);

Object* find_local(const Address& address);
/// Ready when the object has been destroyed.
Future<void> destroy_object(const Address& address);

}  // namespace amulet::detail
