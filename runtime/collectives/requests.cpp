// Broadcasts and inserts, from whichever PE and object asks, once its collection is known there.
#include "amulet/runtime/collectives/requests.hpp"

#include "amulet/runtime/collectives/collectives.hpp"
#include "amulet/runtime/objects/strategy_layer.hpp"

namespace amulet::detail {
namespace {

using Request = Collectives::Request;

void submit(std::uint64_t id, Request request, OwnedBody arguments) {
  Pe& pe = this_pe();
  auto& all = *pe.collections;
  Collection* known = all.find(id);
  if (known == nullptr) all.expect_of_this_job(id);
  request.ticket = pe.outbox.issue(request.tickets());
  Object* sender = running_object(pe);
  const bool numbered_at_once = known != nullptr && known->spec.root == pe.rank;
  const bool may_leave = sender != nullptr && class_of(*sender).can_travel();
  Hold hold = may_leave && !numbered_at_once ? Hold(*sender) : Hold();
  if (known != nullptr) {
    return collectives_of(*known).submit(std::move(request), std::move(arguments), std::move(hold));
  }
  const std::size_t bytes = sizeof(Request) + arguments.view().size();
  all.when_known(
      id,
      [request = std::move(request), arguments = std::move(arguments),
       hold = std::make_shared<Hold>(std::move(hold))](Collection* collection) {
        if (collection == nullptr) return Collectives::refuse(request);
        collectives_of(*collection).submit(request, arguments, std::move(*hold));
      },
      bytes);
}

/// A broadcast of the runtime's own, with no arguments.
template <class Action>
struct RuntimeBroadcast final : Fanout {
  void run(Object& object, Answers* answers, bool /*last*/) override {
    Action::run(object, *answers);
  }
};

template <class Action>
struct RuntimeBroadcastEntry {
  static Fanout* open(const OwnedBody& /*arguments*/) { return new RuntimeBroadcast<Action>; }

  using Label = Action;
  static constexpr bool is_runtimes = true;
  static constexpr HandlerKind kind = HandlerKind::fanout;
  static constexpr OpenFanout table = &open;
};

struct Ready {
  static void run(Object& /*object*/, Answers& answers) { ++answers.gathered.count; }
};

struct DestroyAll {
  static void run(Object& object, Answers& answers) {
    ++answers.running;
    object.extras().on_destroyed.emplace_back([&answers] {
      ++answers.gathered.count;
      answers.end_frame();
    });
    request_destruction(object);
  }
};

}  // namespace

void announce_multicast(Pe& pe, const Handler& method, const OwnedBody& arguments) {
  if (!pe.outbox.is_observed() || method.is_runtimes) return;
  Message message{.handler = method.id, .body = arguments.view()};
  pe.outbox.announce(pe.rank, message);
}

void broadcast(std::uint64_t collection, const Handling& handling, const Handler& method,
               OwnedBody arguments, const Reply& reply) {
  Pe& pe = this_pe();
  Request request{.handler = method.id, .priority = handling.priority, .reply = reply};
  request.route = pe.service<StrategyRoutes>().choose(handling, method.id);
  announce_multicast(pe, method, arguments);
  if (request.route) request.receipt = strategies_of(pe).issue(request.route, 1);
  submit(collection, std::move(request), std::move(arguments));
}

Future<void> insert_elements(std::uint64_t collection, std::vector<Key> keys, int pe, int priority,
                             const Handler& constructor, OwnedBody arguments) {
  auto [future, reply] = expect_many("insert", keys.size());
  if (keys.empty()) return std::move(future);
  Request request{Request::Kind::insert, constructor.id, priority, reply, std::move(keys), pe};
  Object* parent = running_object(this_pe());
  if (parent != nullptr && parent->identity().id == collection) {
    collectives_of(collection_of(*parent))
        .insert_children(*parent, std::move(request), arguments.view());
  } else {
    submit(collection, std::move(request), std::move(arguments));
  }
  return std::move(future);
}

Future<void> await_members(std::uint64_t collection) {
  admit_operation();
  auto [future, reply] = expect<void>("ready");
  broadcast(collection, {}, handler_of<RuntimeBroadcastEntry<Ready>>, {}, reply);
  return std::move(future);
}

Future<void> destroy_collection(std::uint64_t collection) {
  auto [future, reply] = expect<void>("destroy");
  submit(collection,
         {.kind = Request::Kind::destroy_collection,
          .handler = handler_of<RuntimeBroadcastEntry<DestroyAll>>.id,
          .reply = reply},
         {});
  return std::move(future);
}

}  // namespace amulet::detail
