// Calls on a section: one message to each PE where members are thought to be.
//
// A member that is not there gets a message of its own, which finds it as any other does. The
// caller counts answers up to the section's length, so nothing is set up, kept or refreshed. Where
// the PEs are many, the caller hands parts of the section to some of them, who do the same.
// Under a strategy the PEs get one message between them, and their answers retrace its path.
#include <algorithm>
#include <map>

#include "amulet/runtime/collectives/fanout.hpp"
#include "amulet/runtime/collectives/requests.hpp"
#include "amulet/runtime/collectives/section_answers.hpp"
#include "amulet/runtime/collectives/section_plans.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/strategy_layer.hpp"

namespace amulet::detail {
namespace {

/// With no strategy, a PE sends to no more than so many others.
constexpr int kWidest = 16;

struct Call {
  Reply gatherer;  ///< Empty if no results are wanted.
  HandlerId method = 0;
  Receipt receipt{};
  Ticket ticket{};  ///< To be redeemed for each member.
};

/// If nobody awaits the call, this throws to a caller who is still there, and else warns.
void refuse(const Call& call, std::uint64_t members, const std::string& reason) {
  Pe& pe = this_pe();
  const InScope in_scope(pe.scopes, call.ticket, members);
  const Handler& method = handler_with_id(call.method);
  const std::string error = method.name() + " cannot run: " + reason;
  redeem(pe, call.receipt, members);
  if (call.gatherer)
    return emit(call.gatherer, PartialResult{.count = members, .partial = {}, .error = error});
  if (pe.scheduler.context().method != nullptr) throw Error(error);
  warn_of_dropped(method);
}

/// A multicast on its way to one member that was not where the caller thought.
struct MulticastToOne {
  static void deliver(Pe& pe, const Message& message) {
    Bytes fields;
    Object* member = locate(pe, message, fields);
    if (member == nullptr) return;
    const auto call = unpack<Call>(fields);
    Answers* visit = pe.service<MulticastVisits>().begin(call.gatherer);
    Payload(handler_with_id(call.method), OwnedBody(message.body))
        .run(pe, *member, visit, true, call.ticket);
    redeem(pe, call.receipt, 1);
    if (visit != nullptr) visit->end_frame();
  }
  static void bounce(const Message& message, const std::string& reason) {
    refuse(unpack<Call>(Forwarding::of(message).rest), 1, reason);
  }

  using Label = MulticastToOne;
  static constexpr HandlerKind kind = HandlerKind::wrapper;
  static constexpr Handler::Run run = &deliver;
  static constexpr Method table{.bounce = &bounce};
};

/// A multicast's pass over the members that are thought to be on this PE.
struct Pass {
  /// If it takes long, it lets more urgent work in between members.
  void run(Pe& pe) {
    const Collection* collection = pe.collections->find(collection_id);
    if (collection == nullptr) {
      refuse(call, keys->size() - std::exchange(next, keys->size()),
             "its array has been destroyed");
    }
    for (const std::size_t first = next; next < keys->size(); ++next) {
      if (next != first && pe.scheduler.should_pause()) {
        return pe.scheduler.continue_later(
            [&pe, rest = std::move(*this)]() mutable { rest.run(pe); });
      }
      pe.collections->requests.carry_out();
      if (pe.scheduler.halted()) return;
      run_on((*keys)[next], *collection);
    }
    if (visit != nullptr) visit->end_frame();
  }

  void run_on(const Key& key, const Collection& collection) {
    Pe& pe = collection.pe;
    if (Object* member = collection.find(key)) {
      payload.run(pe, *member, visit, next == last_resident, call.ticket);
      return redeem(pe, call.receipt, 1);
    }
    const Head fields(call);
    collection.locations->redirect(
        {.handler = handler_of<MulticastToOne>.id,
         .priority = priority,
         .body = payload.arguments()},
        {.collection = collection_id, .key = key, .origin = caller, .rest = fields.bytes()});
  }

  std::uint64_t collection_id;
  SharedKeys keys;
  Call call;
  Payload payload;
  Answers* visit;
  int caller;
  int priority;
  std::size_t last_resident;  ///< The position of the member that may move from the arguments.
  std::size_t next = 0;
};

void run_on_members(Pe& pe, const Collection* collection, const Message& message, const Call& call,
                    const MulticastId& multicast_id, SharedKeys keys) {
  std::size_t last = keys->size() - 1;
  while (last > 0 && collection != nullptr && collection->find((*keys)[last]) == nullptr) --last;
  Pass{message.target,
       std::move(keys),
       call,
       {handler_with_id(call.method), OwnedBody(message.body)},
       pe.service<MulticastVisits>().begin(call.gatherer, multicast_id),
       multicast_id.first,
       message.priority,
       last}
      .run(pe);
}

void multicast_here(Pe& pe, const Message& message, const Call& call, int caller,
                    std::vector<Key> keys) {
  auto& all = *pe.collections;
  Collection* collection = all.collection_for(message);
  if (collection == nullptr && !all.was_destroyed(message.target)) return;
  run_on_members(pe, collection, message, call, {caller, 0},
                 std::make_shared<const std::vector<Key>>(std::move(keys)));
}

void routed_multicast_here(Pe& pe, const Message& message) {
  auto& all = *pe.collections;
  Collection* collection = all.collection_for(message);
  if (collection == nullptr && !all.was_destroyed(message.target)) return;
  Call call;
  MulticastId multicast_id;
  std::uint64_t plan = 0;
  Upstream upstream;
  Unpacker unpacker(message.head);
  unpacker | call | multicast_id | plan;
  if (call.gatherer) unpacker | upstream;
  const SharedKeys keys = pe.service<SectionPlans>().members(
      multicast_id.first, plan, message.head.last(unpacker.remaining()), message);
  if (!keys) return;
  if (call.gatherer) pe.service<Junctions>().expect(multicast_id, upstream);
  run_on_members(pe, collection, message, call, multicast_id, keys);
}

void send_by_route(Pe& pe, const Route& route, const Collection& collection, const SharedKeys& keys,
                   const Call& call, Message message) {
  const SectionPlans::Plan& plan = pe.service<SectionPlans>().plan(collection, keys);
  const Head head(call, pe.service<Junctions>().start(), plan.number);
  message.handler = handler_of<Raw<&routed_multicast_here>>.id;
  message.head = head.bytes();
  Spread spread{.pes = plan.pes,
                .gathers = static_cast<bool>(call.gatherer),
                .in_round = call.receipt.route != 0};
  if (plan.uses <= 1) spread.notes = plan.notes;
  strategies_of(pe).spread(route, message, spread);
}

void multicast_onward(Pe& pe, const Message& message, Call call, const std::vector<Key>& keys);

void send_to_pes(Pe& pe, const Collection* collection, const std::vector<Key>& keys,
                 const Call& call, const Message& message) {
  if (collection == nullptr) return refuse(call, keys.size(), "its array has been destroyed");
  std::map<int, std::vector<Key>> by_pe;
  for (const Key& key : keys) by_pe[collection->locations->where(key)].push_back(key);
  const std::size_t pes_in_part = (by_pe.size() + kWidest - 1) / kWidest;
  for (auto next = by_pe.begin(); next != by_pe.end();) {
    auto& [to, part] = *next++;
    std::size_t pes = 1;
    for (; pes < pes_in_part && next != by_pe.end(); ++pes, ++next) {
      part.insert(part.end(), next->second.begin(), next->second.end());
    }
    if (pes == 1) {
      post<&multicast_here>(pe, to, message, call, pe.rank, part);
    } else {
      post<&multicast_onward>(pe, to, message, call, part);
    }
  }
}

/// This PE goes by its own knowledge of where the members are, and is the one to be corrected.
void multicast_onward(Pe& pe, const Message& message, Call call, const std::vector<Key>& keys) {
  const Collection* collection = pe.collections->collection_for(message);
  if (collection == nullptr && !pe.collections->was_destroyed(message.target)) return;
  if (call.gatherer) {
    call.gatherer = pe.service<Junctions>().combine_for(call.gatherer, keys.size());
  }
  send_to_pes(pe, collection, keys, call,
              {.target = message.target, .priority = message.priority, .body = message.body});
  pe.outbox.push_back_on(message.from);
}

}  // namespace

std::optional<HeldMulticast> as_held_multicast(const Message& message) {
  if (message.handler != handler_of<MulticastToOne>.id) return std::nullopt;
  const auto call = unpack<Call>(Forwarding::of(message).rest);
  return HeldMulticast{&handler_with_id(call.method), static_cast<bool>(call.gatherer),
                       call.receipt};
}

void multicast(std::uint64_t collection, SharedKeys keys, const Handling& handling,
               const Handler& method, OwnedBody arguments, const Reply& reply) {
  Pe& pe = this_pe();
  pe.scheduler.note_addressed(collection, *keys, arguments.view().size());
  announce_multicast(pe, method, arguments);
  Call call{.gatherer = {}, .method = method.id};
  pe.collections->expect_of_this_job(collection);
  if (keys->empty()) {
    PartialResult nothing;
    if (reply) Payload(method, std::move(arguments)).answer(nothing, reply);
    return;
  }
  Route route = pe.service<StrategyRoutes>().choose(handling, method.id);
  MulticastWay way;
  if (route) {
    call.receipt = strategies_of(pe).issue(route, keys->size());
    const auto pes = static_cast<int>(std::min<std::size_t>(keys->size(), pe.num_pes - 1));
    way = strategies_of(pe).choose_way(route, {pes, arguments.view().size(), kWidest});
    if (!way.by_strategy) route = {};
  }
  if (reply) {
    call.gatherer =
        gather_answers({method, arguments}, reply, keys->size(), std::move(way.on_done));
  }
  call.ticket = pe.outbox.issue(keys->size());
  const std::size_t bytes = sizeof call + arguments.view().size();
  pe.collections->when_known(
      collection,
      [&pe, route, collection, keys = std::move(keys), call, priority = handling.priority,
       arguments = std::move(arguments)](Collection* known) {
        const Message message{.target = collection, .priority = priority, .body = arguments.view()};
        if (route && known != nullptr) return send_by_route(pe, route, *known, keys, call, message);
        send_to_pes(pe, known, *keys, call, message);
      },
      bytes);
}

}  // namespace amulet::detail
