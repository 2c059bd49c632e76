// The way of a message into a strategy, and out again.
#include "amulet/comlib/internal/exchange.hpp"

#include <algorithm>

#include "amulet/comlib/internal/in_round.hpp"
#include "amulet/comlib/internal/rounds.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

Receipt receipt_of(std::uint64_t route, const Envelope& envelope) {
  return {route, std::uint64_t{envelope.flags} >> Envelope::kEpochShift};
}

/// Calls `use` with `envelope`'s message in the form of an InRound.
void wrap_in_round(std::uint64_t route, const Envelope& envelope, const auto& use) {
  Message message = envelope.message;
  const Head fields(InRound::Fields{receipt_of(route, envelope), message.handler});
  Forwarding address = Forwarding::of(message);
  address.rest = fields.bytes();
  const Head head(address);
  message.index = 0;
  message.target = address.collection;
  message.handler = handler_of<InRound>.id;
  message.head = head.bytes();
  use(message);
}

}  // namespace

Exchange::Exchange(Pe& pe, const Configuration& configuration)
    : configuration(configuration), pe_(pe) {
  pe.service<StrategyRoutes>().strategies = this;
  pe.service<Figures>();  // It must outlive the instances.
}

Instance* Exchange::find(std::uint64_t id) {
  if (recent_ != nullptr && recent_->id == id) return recent_;
  const auto found = instances.find(id);
  return found == instances.end() ? nullptr : recent_ = found->second.get();
}

Instance& Exchange::instance_of(Route route) {
  if (route.slot() >= by_slot_.size()) by_slot_.resize(route.slot() + 1);
  if (Instance* known = by_slot_[route.slot()]) [[likely]] {
    return *known;
  }
  Instance& added = *(instances[route.id()] = std::make_unique<Instance>(*this, pe_, route));
  by_slot_[route.slot()] = &added;
  if (const auto counts = early_receipts_.extract(added.id)) {
    for (std::uint64_t epoch = 0; epoch < kEpochs; ++epoch) {
      added.rounds->redeem(epoch, counts.mapped()[epoch]);
    }
  }
  added.start();
  return added;
}

void Exchange::send(Route route, int pe, const Message& message) {
  Instance& instance = instance_of(route);
  Envelope envelope{.message = message};
  envelope.message.from = pe_.rank;
  if (instance.rounds) {
    envelope.flags = Envelope::kInRound | Envelope::kCounted |
                     (instance.rounds->issue(1) << Envelope::kEpochShift);
  }
  instance.submit({envelope, {.size = 1, .first = {pe, 1, 1}}});
}

void Exchange::spread(Route route, const Message& message, const Spread& spread) {
  Envelope envelope{.message = message};
  envelope.message.from = pe_.rank;
  envelope.flags =
      (spread.in_round ? Envelope::kInRound : 0) | (spread.gathers ? Envelope::kGathers : 0);
  PeList pes;
  if (spread.pes.empty()) {
    pes.add({pe_.rank + 1, 1, pe_.num_pes - pe_.rank - 1});
    pes.add({0, 1, pe_.rank});
  }
  const std::size_t first = std::ranges::lower_bound(spread.pes, pe_.rank) - spread.pes.begin();
  for (std::size_t step = 0; step < spread.pes.size(); ++step) {
    const std::size_t i = (first + step) % spread.pes.size();
    const Bytes note = spread.notes.empty() ? Bytes() : Bytes(spread.notes[i]);
    pes.add(spread.pes[i], spread.notes.empty() ? nullptr : &note);
  }
  instance_of(route).submit({envelope, std::move(pes)});
}

Receipt Exchange::issue(Route route, std::uint64_t count) {
  const Instance& instance = instance_of(route);
  return instance.rounds ? Receipt{instance.id, instance.rounds->issue(count)} : Receipt{};
}

void Exchange::redeem(const Receipt& receipt, std::uint64_t count) {
  if (const Instance* instance = find(receipt.route)) {
    instance->rounds->redeem(receipt.epoch, count);
  } else {
    early_receipts_[receipt.route][receipt.epoch] += count;
  }
}

void Exchange::end_round(Route route) {
  Instance& instance = instance_of(route);
  if (!instance.rounds) return instance.flush(comlib::Reason::round);
  instance.rounds->end(running_object(pe_));
}

void Exchange::arrive(Pe& pe, const Message& message) { of(pe).accept(message); }

void Exchange::accept(const Message& message) {
  Message bare = message;
  if ((message.index & Instance::kIntroduces) != 0) {
    RouteSpec spec;
    Unpacker unpacker(message.head);
    unpacker | spec;
    bare.head = message.head.last(unpacker.remaining());
    bare.index &= ~Instance::kIntroduces;
    instance_of(Route(std::move(spec)));
  }
  Instance* instance = find(message.target);
  if (instance == nullptr || !instance->ready()) {
    return early_[message.target].keep(pe_, bare);
  }
  receive(*instance, bare, !pe_.queue.chaos);
}

void Exchange::became_ready(Instance& instance) {
  if (early_.contains(instance.id)) pe_.scheduler.soon(*this);
}

void Exchange::receive(Instance& instance, const Message& message, bool in_place) {
  instance.note_known_by(message.from);
  if (message.index == Instance::kRoundsChannel) {
    return instance.rounds->receive(message.from, message.head);
  }
  Channel& channel = *instance.channels.at(message.index);
  parcels_.clear();
  arrivals_.clear();
  read_parcels(message.body, parcels_);
  const std::uint64_t hops = instance.figures.hops;
  in_place_ = in_place;
  channel.strategy->receive(channel.link, message.from, message.head, parcels_);
  in_place_ = false;
  instance.relieve_pressure();
  if (instance.figures.hops != hops && pe_.outbox.is_backed_up()) {
    for (const comlib::Parcel& parcel : parcels_) pe_.outbox.push_back_on(parcel.origin());
  }
  if (instance.rounds) instance.rounds->strategy_ran();
  for (const Envelope& envelope : arrivals_) {
    if (pe_.scheduler.should_pause()) {
      hand_over(instance.id, pe_.rank, envelope, nullptr, 1);
    } else {
      run_arrival(instance.id, envelope);
    }
  }
}

/// Running them here, not from the queue, is what holds back the sender of a busy PE.
void Exchange::run_arrival(std::uint64_t route, const Envelope& envelope) {
  auto& all = *pe_.collections;
  all.requests.carry_out();
  if (pe_.scheduler.halted()) return;
  const Message& message = envelope.message;
  const bool counted = (envelope.flags & Envelope::kCounted) != 0;
  if (counted) {
    if (pe_.scheduler.residents.of(message.index).find(message.target, message.head) == nullptr) {
      return wrap_in_round(route, envelope,
                           [&](const Message& wrapped) { InRound::deliver(pe_, wrapped); });
    }
  }
  pe_.scheduler.dispatch(message);
  if (counted) redeem(receipt_of(route, envelope), 1);
}

void Exchange::hand_over(std::uint64_t route, int to, const Envelope& envelope, const Bytes* note,
                         int answers) {
  const bool gathers = (envelope.flags & Envelope::kGathers) != 0;
  if (gathers || note != nullptr) {
    Message message = envelope.message;
    std::vector<std::byte> head(message.head.begin(), message.head.end());
    if (gathers) {
      std::ranges::copy(pack(Upstream{envelope.upstream, answers}), std::back_inserter(head));
    }
    if (note != nullptr) head.insert(head.end(), note->begin(), note->end());
    message.head = head;
    pe_.outbox.send(to, message);
  } else if (in_place_ && envelope.arriving && envelope.message.priority == 0) {
    arrivals_.push_back(envelope);
  } else if ((envelope.flags & Envelope::kCounted) != 0) {
    wrap_in_round(route, envelope, [&](const Message& wrapped) { pe_.outbox.send(to, wrapped); });
  } else {
    pe_.outbox.send(to, envelope.message);
  }
}

void Exchange::run() {
  for (const auto& [id, instance] : instances) {
    if (!instance->ready()) continue;
    if (auto early = early_.extract(id)) {
      for (const OwnedMessage& kept : early.mapped().take())
        receive(*instance, kept.message(), false);
    }
    if (instance->rounds) instance->rounds->review();
  }
}

void Exchange::drain() {
  for (const auto& [id, instance] : instances) instance->drain();
}

void Exchange::report(std::vector<std::string>& lines) {
  for (const auto& [id, instance] : instances) {
    if (instance->rounds) instance->rounds->report(lines);
  }
}

}  // namespace amulet::detail
