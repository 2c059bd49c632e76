// The path of a message to one object.
#include "amulet/runtime/objects/delivery.hpp"

#include <fmt/core.h>

#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/strategy_layer.hpp"
#include "amulet/runtime/objects/talk.hpp"

namespace amulet::detail {
namespace {

bool fits_short_header(const Key& key) {
  return key.is_number() && key.number() >> Message::kIndexBits == 0;
}

Message front_of(const MethodCall& call) {
  return {.handler = call.method.id,
          .target = call.address.collection,
          .priority = call.address.handling.priority};
}

[[gnu::noinline]] Opening open_long(Pe& pe, int to, const MethodCall& call, std::size_t size) {
  const Head head(Forwarding{.key = call.address.key});
  Message front = front_of(call);
  front.head = head.bytes();
  return pe.scheduler.open(to, front, size);
}

/// False for nearly every call that has no strategy, at the cost of one branch.
bool may_be_routed(const Pe& pe, const Handling& handling) {
  return (handling.route.slot() | (pe.scheduler.sending_shortcuts_forbidden() ? 1U : 0U)) != 0;
}

Route route_of(Pe& pe, const MethodCall& call) {
  if (!may_be_routed(pe, call.address.handling)) [[likely]] {
    return {};
  }
  return pe.service<StrategyRoutes>().choose(call.address.handling, call.method);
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

Opening MethodCall::open(std::size_t size) const {
  Pe& pe = this_pe();
  const Collection* collection = pe.service<Collections>().find(address.collection);
  if (collection == nullptr || route_of(pe, *this)) [[unlikely]] {
    return {};
  }
  const int to = collection->locations->where(address.key);
  Message front = front_of(*this);
  front.index = static_cast<std::uint32_t>(address.key.number());
  const Opening opening = fits_short_header(address.key) ? pe.scheduler.open(to, front, size)
                                                         : open_long(pe, to, *this, size);
  if (pe.scheduler.sending_shortcuts_forbidden() && opening.body != nullptr) [[unlikely]] {
    pe.service<TalkTap>().tell(address.collection, {&address.key, 1}, size);
  }
  return opening;
}

void MethodCall::send(const Body& body, Bytes fields) const {
  if (address.collection == 0) throw Error("this proxy is empty: it was never given an object");
  Pe& pe = this_pe();
  const Collection* collection = pe.service<Collections>().find(address.collection);
  pe.service<TalkTap>().tell(address.collection, {&address.key, 1}, body.size());
  // Until its collection has come, a message waits here like one that arrived early.
  const int to = collection == nullptr ? pe.rank : collection->locations->where(address.key);
  Message message = front_of(*this);
  message.body = body;
  const Route route = fields.empty() ? route_of(pe, *this) : Route();
  const auto dispatch = [&] {
    route ? strategies_of(pe).send(route, to, message) : pe.scheduler.send(to, message);
  };
  if (fits_short_header(address.key) && fields.empty()) {
    message.index = static_cast<std::uint32_t>(address.key.number());
    return dispatch();
  }
  const Head head(Forwarding{.key = address.key, .rest = fields});
  message.head = head.bytes();
  dispatch();
}

Object* locate(Pe& pe, const Message& message, Bytes& fields) {
  auto& all = pe.service<Collections>();
  const Collection* collection = all.collection_for(message);
  if (collection == nullptr) {
    if (all.was_destroyed(message.target)) all.return_to_sender(message);
    return nullptr;
  }
  Forwarding forwarding = Forwarding::of(message);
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
  const Collection* collection = pe.service<Collections>().find(message.target);
  Object* object =
      collection != nullptr && message.head.empty() ? collection->find(message.index) : nullptr;
  if (object == nullptr) {
    Bytes fields;
    object = locate(pe, message, fields);
    if (object == nullptr) return;
  }
  const Handler& method = pe.scheduler.handler(message.handler);
  pe.scheduler.enter(object, method);
  method.invoke(*object, message.body);
  pe.scheduler.leave();
}

void bounce_call(const Message& message, const std::string& reason) {
  BodyReader(message.body, false)
      .read<Reply>()
      .reject(fmt::format("{} cannot run: {}", handler_with_id(message.handler).name(), reason));
}

Object* find_local(const Address& address) {
  const Collection* collection = this_pe().service<Collections>().find(address.collection);
  return collection == nullptr ? nullptr : collection->find(address.key);
}

Future<void> destroy_object(const Address& address) {
  auto [future, reply] = expect<void>("destroy");
  emit(MethodCall{address, handler_of<Destroy>}, reply);
  return std::move(future);
}

}  // namespace amulet::detail
