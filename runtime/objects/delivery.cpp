// The path of a message to one object.
#include "amulet/runtime/objects/delivery.hpp"

#include <fmt/core.h>

#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/strategy_layer.hpp"

namespace amulet::detail {
namespace {

/// A message's front in the direct form.
[[gnu::always_inline]] inline Message front_of(const Collection& collection, const Key& key,
                                               HandlerId method, int priority) {
  return {.handler = method,
          .index = collection.alias(),
          .target = key.code(),
          .priority = priority,
          .head = key.bytes()};
}

/// `Plain` says that the key is a number, the handling is the default, and the outbox is plain. It
/// only lets the compiler drop those cases.
template <bool Plain>
[[gnu::always_inline]] inline std::byte* open_in_lane(Pe& pe, const Address& address,
                                                      HandlerId method, std::size_t size) {
  const Collection* collection = pe.collections->find(address.collection);
  if (collection == nullptr || collection->alias() == 0) return nullptr;
  const Key& key = address.key;
  if (Plain && !key.is_number()) __builtin_unreachable();
  const bool is_watched = !Plain && !pe.outbox.is_plain();
  if (!Plain && address.handling.route) return nullptr;
  if (is_watched && pe.service<StrategyRoutes>().for_method(method)) return nullptr;
  const int priority = Plain ? 0 : address.handling.priority;
  const Message front = front_of(*collection, key, method, priority);
  std::byte* body =
      pe.outbox.open<Plain>(collection->locations->where(key), front, size, Limit::applies);
  if (is_watched && body != nullptr) pe.scheduler.note_addressed(collection->id, {&key, 1}, size);
  return body;
}

[[gnu::noinline]] std::byte* open_any(const Address& address, HandlerId method, std::size_t size) {
  return open_in_lane<false>(this_pe(), address, method, size);
}

struct Destroy {
  static void invoke(Actor& actor, const Body& body) {
    auto& object = static_cast<Object&>(actor);
    const Reply reply = BodyReader(body, true).read<Reply>();
    object.extras().on_destroyed.emplace_back([reply] { reply.send({}); });
    request_destruction(object);
  }

  using Label = Destroy;
  static constexpr HandlerKind kind = HandlerKind::destroy;
  static constexpr Handler::Run run = &deliver;
  static constexpr Method table{.bounce = &bounce_call};
};

}  // namespace

std::byte* open_message(const Address& address, HandlerId method, std::size_t size) {
  Pe* pe = current_pe;
  if (pe == nullptr || !pe->outbox.is_plain() || !address.key.is_number() ||
      std::bit_cast<std::uint64_t>(address.handling) != 0) [[unlikely]] {
    return open_any(address, method, size);
  }
  return open_in_lane<true>(*pe, address, method, size);
}

bool MethodCall::prepare_to_send() const {
  Pe& pe = this_pe();
  pe.outbox.admit();
  const Collection* collection = pe.collections->find(address.collection);
  return collection != nullptr && !pe.service<StrategyRoutes>().choose(address.handling, method) &&
         pe.shares_process_with(collection->locations->where(address.key));
}

void MethodCall::send(const Body& body, Bytes fields) const {
  if (address.collection == 0) throw Error("this proxy is empty: it was never given an object");
  Pe& pe = this_pe();
  const Collection* collection = pe.collections->find(address.collection);
  // Until its collection has come, a message waits here like one that arrived early.
  const int to = collection == nullptr ? pe.rank : collection->locations->where(address.key);
  pe.scheduler.note_addressed(address.collection, {&address.key, 1}, body.size());
  const Route route =
      fields.empty() ? pe.service<StrategyRoutes>().choose(address.handling, method) : Route();
  const auto send_with = [&](Message front) {
    front.body = body;
    route ? strategies_of(pe).send(route, to, front) : pe.outbox.send(to, front);
  };
  const int priority = address.handling.priority;
  if (collection != nullptr && collection->alias() != 0 && fields.empty()) {
    return send_with(front_of(*collection, address.key, method.id, priority));
  }
  const Head head(Forwarding{.key = address.key, .rest = fields});
  send_with({.handler = method.id,
             .target = address.collection,
             .priority = priority,
             .head = head.bytes()});
}

Object* locate(Pe& pe, const Message& message, Bytes& fields) {
  Collections& all = *pe.collections;
  Forwarding forwarding = Forwarding::of(message);
  const Collection* collection = all.find(forwarding.collection);
  if (collection == nullptr) {
    all.was_destroyed(forwarding.collection) ? all.return_to_sender(message)
                                             : all.park(forwarding.collection, message);
    return nullptr;
  }
  Object* object = collection->find(forwarding.key);
  fields = forwarding.rest;
  if (object == nullptr) {
    collection->locations->redirect(message, std::move(forwarding));
  } else if (forwarding.origin != Forwarding::kNoOrigin) {
    collection->locations->correct_sender(forwarding);
  }
  return object;
}

void deliver(Pe& pe, const Message& message) {
  Bytes fields;
  if (Object* object = locate(pe, message, fields)) {
    pe.scheduler.invoke(*object, pe.scheduler.handler(message.handler), message.body);
  }
}

void bounce_call(const Message& message, const std::string& reason) {
  BodyReader(message.body, false)
      .read<Reply>()
      .reject(fmt::format("{} cannot run: {}", handler_with_id(message.handler).name(), reason));
}

Object* find_local(const Address& address) {
  const Collection* collection = this_pe().collections->find(address.collection);
  return collection == nullptr ? nullptr : collection->find(address.key);
}

Future<void> destroy_object(const Address& address) {
  return emit_call<void>({address, handler_of<Destroy>}, "destroy", nullptr);
}

}  // namespace amulet::detail
