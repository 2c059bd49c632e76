// Calls on a section: one message to each PE where members are thought to be.
//
// A member that is not there gets a message of its own, which finds it as any other does. The
// caller counts answers up to the section's length, so nothing is set up, kept or refreshed.
// Under a strategy the PEs get one message between them, and their answers retrace its path.
#include <algorithm>
#include <map>

#include "amulet/runtime/collectives/fanout.hpp"
#include "amulet/runtime/collectives/requests.hpp"
#include "amulet/runtime/collectives/section_routes.hpp"
#include "amulet/runtime/objects/carrier.hpp"
#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/talk.hpp"
#include "amulet/runtime/scheduler/post.hpp"

namespace amulet::detail {
namespace {

struct Call {
  Reply gatherer;  ///< Empty if no results are wanted.
  HandlerId method = 0;
  Receipt receipt{};
};

/// Names a multicast that travels by a strategy: its caller's PE, and a serial from 1.
using Journey = std::pair<int, std::uint64_t>;

/// Combines the answers of this PE and of those that a multicast reached through it.
class Junctions final : public Service {
 public:
  explicit Junctions(Pe& pe) : pe_(pe) {}

  Journey start() { return {pe_.rank, ++started_}; }
  void expect(const Journey& journey, const Upstream& upstream) {
    open_[journey].upstream = upstream;
  }
  void add(const Journey& journey, const Reply& gatherer, Harvest harvest, int answers);

  void prepare_report() override {
    for (auto& [journey, junction] : open_) {
      if (junction.harvest.count != 0) emit(junction.gatherer, std::exchange(junction.harvest, {}));
    }
  }

 private:
  struct Junction {
    Upstream upstream{.answers = 0};
    int answers = 0;
    Reply gatherer;
    Harvest harvest;
  };

  Pe& pe_;
  std::map<Journey, Junction> open_;
  std::uint64_t started_ = 0;
};

void answers_from_beyond(Pe& pe, const Message& message, const Journey& journey,
                         const Reply& gatherer, int answers) {
  pe.service<Junctions>().add(journey, gatherer, unpack<Harvest>(message.body.bytes), answers);
}

void Junctions::add(const Journey& journey, const Reply& gatherer, Harvest harvest, int answers) {
  Junction& junction = open_[journey];
  junction.gatherer = gatherer;
  junction.harvest.merge(harvest);
  junction.answers += answers;
  if (junction.answers != junction.upstream.answers) return;
  if (junction.upstream.pe != Upstream::kCaller) {
    post<&answers_from_beyond>(pe_, junction.upstream.pe,
                               {.body = pack_body(junction.harvest).view()}, journey, gatherer,
                               junction.answers);
  } else if (junction.harvest.count != 0) {
    emit(gatherer, junction.harvest);
  }
  open_.erase(journey);
}

/// The caller's side. It is addressed as a future, though nothing awaits it.
class Gatherer final : public FutureState<void> {
 public:
  Gatherer(Payload payload, const Reply& reply, std::uint64_t members)
      : FutureState("a section"), payload_(std::move(payload)), reply_(reply), members_(members) {}

  void accept(const Body& body, bool /*last_use*/) override {
    auto some = unpack<Harvest>(body.bytes);
    harvest_.merge(some);
    if (harvest_.count == members_) set();
    if (!reply_) return;
    if (ready() || !harvest_.error.empty())
      return payload_.answer(harvest_, std::exchange(reply_, {}));
    awaited_by(reply_)->set_progress(harvest_.count, members_);
  }

 private:
  Payload payload_;
  Reply reply_;
  std::uint64_t members_;
  Harvest harvest_;
};

class Visits;

/// One multicast's stay on one PE. It ends with the last coroutine that it started.
class Visit final : public Pooled, public Answers {
 public:
  Visit(Visits& visits, const Reply& gatherer, Journey journey)
      : visits_(visits), gatherer_(gatherer), journey_(std::move(journey)) {}

  void frames_ended() override;
  void add_failure(std::string error) override {
    emit(gatherer_, Harvest{.count = 1, .partial = {}, .error = std::move(error)});
  }
  void send_harvest() {
    if (harvest.count != 0) emit(gatherer_, std::exchange(harvest, {}));
  }

 private:
  Visits& visits_;
  Reply gatherer_;
  Journey journey_;
};

class Visits final : public Service {
 public:
  explicit Visits(Pe& /*pe*/) {}

  /// It counts as running until the caller ends one frame.
  Visit* begin(const Call& call, const Journey& journey = {}) {
    if (!call.gatherer) return nullptr;
    auto visit = std::make_unique<Visit>(*this, call.gatherer, journey);
    visit->running = 1;
    Visit* address = visit.get();
    open_.emplace(address, std::move(visit));
    return address;
  }
  void end(Visit* visit) { open_.erase(visit); }

  void prepare_report() override {
    for (const auto& [address, visit] : open_) visit->send_harvest();
  }

 private:
  boost::unordered_flat_map<Visit*, std::unique_ptr<Visit>> open_;
};

void Visit::frames_ended() {
  if (journey_.second == 0) {
    send_harvest();
  } else {
    this_pe().service<Junctions>().add(journey_, gatherer_, std::move(harvest), 1);
  }
  visits_.end(this);
}

void refuse(const Call& call, std::uint64_t members, const std::string& reason) {
  const std::string error = handler_with_id(call.method).name() + " cannot run: " + reason;
  if (!call.gatherer) throw Error(error);
  redeem(this_pe(), call.receipt, members);
  emit(call.gatherer, Harvest{.count = members, .partial = {}, .error = error});
}

/// A multicast on its way to one member that was not where the caller thought.
struct MulticastToOne {
  static void deliver(Pe& pe, const Message& message) {
    Bytes fields;
    Object* member = locate(pe, message, fields);
    if (member == nullptr) return;
    const auto call = unpack<Call>(fields);
    Visit* visit = pe.service<Visits>().begin(call);
    Payload(handler_with_id(call.method), KeptBody(message.body)).run(pe, *member, visit, true);
    redeem(pe, call.receipt, 1);
    if (visit != nullptr) visit->end_frame();
  }
  static void bounce(const Message& message, const std::string& reason) {
    refuse(unpack<Call>(Routing::of(message).rest), 1, reason);
  }

  using Label = MulticastToOne;
  static constexpr Handler::Run run = &deliver;
  static constexpr Method table{.bounce = &bounce};
};

void run_on_members(Pe& pe, Collection* collection, const Message& message, const Call& call,
                    const Journey& journey, const std::vector<Key>& keys) {
  auto& all = pe.service<Collections>();
  Visit* visit = pe.service<Visits>().begin(call, journey);
  if (collection == nullptr) {
    refuse(call, keys.size(), "its array has been destroyed");
    return visit->end_frame();
  }
  Payload payload(handler_with_id(call.method), KeptBody(message.body));
  const auto last = std::find_if(keys.rbegin(), keys.rend(),
                                 [&](const Key& key) { return collection->find(key) != nullptr; });
  for (const Key& key : keys) {
    all.grant_wishes();
    if (pe.scheduler.halted()) return;
    if (Object* member = collection->find(key)) {
      payload.run(pe, *member, visit, last != keys.rend() && &key == &*last);
      redeem(pe, call.receipt, 1);
      continue;
    }
    const Head fields(call);
    collection->locations->redirect({.handler = handler_of<MulticastToOne>.id,
                                     .target = message.target,
                                     .priority = message.priority,
                                     .body = payload.arguments()},
                                    {.key = key, .origin = journey.first, .rest = fields.bytes()});
  }
  if (visit != nullptr) visit->end_frame();
}

void multicast_here(Pe& pe, const Message& message, const Call& call, int caller,
                    const std::vector<Key>& keys) {
  auto& all = pe.service<Collections>();
  Collection* collection = all.collection_for(message);
  if (collection == nullptr && !all.was_destroyed(message.target)) return;
  run_on_members(pe, collection, message, call, {caller, 0}, keys);
}

void routed_multicast_here(Pe& pe, const Message& message) {
  auto& all = pe.service<Collections>();
  Collection* collection = all.collection_for(message);
  if (collection == nullptr && !all.was_destroyed(message.target)) return;
  Call call;
  Journey journey;
  std::uint64_t plan = 0;
  Upstream upstream;
  Unpacker unpacker(message.head);
  unpacker | call | journey | plan;
  if (call.gatherer) unpacker | upstream;
  const SharedKeys keys = pe.service<SectionRoutes>().members(
      journey.first, plan, message.head.last(unpacker.remaining()), message);
  if (!keys) return;
  if (call.gatherer) pe.service<Junctions>().expect(journey, upstream);
  run_on_members(pe, collection, message, call, journey, *keys);
}

void send_by_route(Pe& pe, Route route, const Collection& collection, const SharedKeys& keys,
                   const Call& call, Message message) {
  const SectionRoutes::Plan& plan = pe.service<SectionRoutes>().plan(collection, keys);
  const Head head(call, pe.service<Junctions>().start(), plan.number);
  message.handler = handler_of<Raw<&routed_multicast_here>>.id;
  message.head = head.bytes();
  Spread spread{.pes = plan.pes,
                .gathers = static_cast<bool>(call.gatherer),
                .in_round = call.receipt.route != 0};
  if (plan.uses <= 1) spread.notes = plan.notes;
  carrier_of(pe).spread(route, message, spread);
}

void send_to_pes(Pe& pe, const Collection* collection, const std::vector<Key>& keys,
                 const Call& call, const Message& message) {
  if (collection == nullptr) return refuse(call, keys.size(), "its array has been destroyed");
  std::map<int, std::vector<Key>> by_pe;
  for (const Key& key : keys) by_pe[collection->locations->where(key)].push_back(key);
  for (const auto& [to, some] : by_pe) post<&multicast_here>(pe, to, message, call, pe.rank, some);
}

}  // namespace

std::optional<HeldMulticast> as_held_multicast(const Message& message) {
  if (message.handler != handler_of<MulticastToOne>.id) return std::nullopt;
  const auto call = unpack<Call>(Routing::of(message).rest);
  return HeldMulticast{&handler_with_id(call.method), static_cast<bool>(call.gatherer),
                       call.receipt};
}

void multicast(std::uint64_t collection, std::shared_ptr<const std::vector<Key>> keys,
               const Handling& handling, const Handler& method, KeptBody arguments,
               const Reply& reply) {
  Pe& pe = this_pe();
  pe.service<TalkTap>().tell(collection, *keys, arguments.view().size());
  Call call{.gatherer = {}, .method = method.id};
  if (collection == 0) throw Error("this proxy is empty: it was never given a collection");
  if (keys->empty()) {
    Harvest nothing;
    if (reply) Payload(method, std::move(arguments)).answer(nothing, reply);
    return;
  }
  if (reply) {
    call.gatherer = expect_reply(*new Gatherer({method, arguments}, reply, keys->size()));
    awaited_by(reply)->set_progress(0, keys->size());
  }
  const Route route = pe.service<Routes>().choose(handling, method);
  if (route) call.receipt = carrier_of(pe).issue(route, keys->size());
  const std::size_t bytes = sizeof call + arguments.view().size();
  pe.service<Collections>().when_known(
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
