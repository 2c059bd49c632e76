// Calls on a section: one message to each PE where members are thought to be.
//
// A member that is not there gets a message of its own, which finds it as any other does. The
// caller counts answers up to the section's length, so nothing is set up, kept or refreshed.
#include <algorithm>
#include <map>

#include "amulet/runtime/collectives/fanout.hpp"
#include "amulet/runtime/collectives/requests.hpp"
#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/scheduler/post.hpp"

namespace amulet::detail {
namespace {

struct Call {
  Reply gatherer;  ///< Empty if no results are wanted.
  HandlerId method = 0;
};

/// The caller's side. It is addressed as a future, though nothing awaits it.
class Gatherer final : public FutureState<void> {
 public:
  Gatherer(Payload payload, const Reply& reply, std::uint64_t members)
      : FutureState("a section"), payload_(std::move(payload)), reply_(reply), members_(members) {}

  void accept(const Body& body, bool /*last_use*/) override {
    auto some = unpack<Harvest>(body.bytes);
    harvest_.merge(some);
    if (harvest_.count < members_)
      return awaited_by(reply_)->set_progress(harvest_.count, members_);
    payload_.answer(harvest_, reply_);
    set();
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
  Visit(Visits& visits, const Reply& gatherer) : visits_(visits), gatherer_(gatherer) {}

  void frames_ended() override;
  void send_harvest() {
    if (harvest.count != 0) emit(gatherer_, std::exchange(harvest, {}));
  }

 private:
  Visits& visits_;
  Reply gatherer_;
};

class Visits final : public Service {
 public:
  explicit Visits(Pe& /*pe*/) {}

  /// It counts as running until the caller ends one frame.
  Visit* begin(const Call& call) {
    if (!call.gatherer) return nullptr;
    auto visit = std::make_unique<Visit>(*this, call.gatherer);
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
  send_harvest();
  visits_.end(this);
}

void refuse(const Call& call, std::uint64_t members, const std::string& reason) {
  const std::string error = handler_with_id(call.method).name() + " cannot run: " + reason;
  if (!call.gatherer) throw Error(error);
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
    if (visit != nullptr) visit->end_frame();
  }
  static void bounce(const Message& message, const std::string& reason) {
    refuse(unpack<Call>(Routing::of(message).rest), 1, reason);
  }

  using Label = MulticastToOne;
  static constexpr Handler::Run run = &deliver;
  static constexpr Method table{.bounce = &bounce};
};

void multicast_here(Pe& pe, const Message& message, const Call& call, int caller,
                    const std::vector<Key>& keys) {
  auto& all = pe.service<Collections>();
  Collection* collection = all.collection_for(message);
  if (collection == nullptr) {
    if (all.was_destroyed(message.target))
      refuse(call, keys.size(), "its array has been destroyed");
    return;
  }
  Payload payload(handler_with_id(call.method), KeptBody(message.body));
  Visit* visit = pe.service<Visits>().begin(call);
  auto last = keys.end();
  while (last != keys.begin() && collection->find(*--last) == nullptr) {
  }
  for (const Key& key : keys) {
    all.grant_wishes();
    if (pe.scheduler.halted()) return;
    if (Object* member = collection->find(key)) {
      payload.run(pe, *member, visit, &key == &*last);
      continue;
    }
    const Head fields(call);
    collection->locations->redirect({.handler = handler_of<MulticastToOne>.id,
                                     .target = message.target,
                                     .priority = message.priority,
                                     .body = payload.arguments()},
                                    {.key = key, .origin = caller, .rest = fields.bytes()});
  }
  if (visit != nullptr) visit->end_frame();
}

void send_to_pes(Pe& pe, const Collection* collection, const std::vector<Key>& keys,
                 const Call& call, const Message& message) {
  if (collection == nullptr) return refuse(call, keys.size(), "its array has been destroyed");
  std::map<int, std::vector<Key>> by_pe;
  for (const Key& key : keys) by_pe[collection->locations->where(key)].push_back(key);
  for (const auto& [to, some] : by_pe) post<&multicast_here>(pe, to, message, call, pe.rank, some);
}

}  // namespace

void multicast(std::uint64_t collection, std::shared_ptr<const std::vector<Key>> keys,
               const Handling& handling, const Handler& method, KeptBody arguments,
               const Reply& reply) {
  Pe& pe = this_pe();
  Call call{.gatherer = {}, .method = method.id};
  if (keys->empty()) {
    Harvest nothing;
    if (reply) Payload(method, std::move(arguments)).answer(nothing, reply);
    return;
  }
  if (reply) {
    call.gatherer = expect_reply(*new Gatherer({method, arguments}, reply, keys->size()));
    awaited_by(reply)->set_progress(0, keys->size());
  }
  pe.service<Collections>().when_known(
      collection, [&pe, collection, keys = std::move(keys), call, priority = handling.priority,
                   arguments = std::move(arguments)](Collection* known) {
        send_to_pes(pe, known, *keys, call,
                    {.target = collection, .priority = priority, .body = arguments.view()});
      });
}

}  // namespace amulet::detail
