// The way of a transmission into its strategy, and of its messages to their methods.
#include <algorithm>

#include "amulet/comlib/internal/exchange.hpp"
#include "amulet/comlib/internal/in_round.hpp"
#include "amulet/comlib/internal/rounds.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

Receipt receipt_of(std::uint64_t route, std::uint8_t flags) {
  if ((flags & Envelope::kCounted) == 0) return {};
  return {route, std::uint64_t{flags} >> Envelope::kEpochShift};
}

/// Calls `use` with `message`, in the form of an InRound if a round waits for it.
void with_receipt(const Receipt& receipt, Message message, const auto& use) {
  if (receipt.route == 0) return use(message);
  const Head fields(InRound::Fields{receipt, message.handler});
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

void Exchange::arrive(Pe& pe, const Message& message) { of(pe).accept(message, !pe.queue.chaos); }

void Exchange::accept(const Message& message, bool in_place) {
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
  if (instance == nullptr || !instance->is_active()) return early_[message.target].keep(pe_, bare);
  instance->count_arrival(message.from);
  if (bare.index == Instance::kRoundsChannel) {
    return instance->rounds->receive(bare.from, bare.head);
  }
  receive(*instance->channels.at(bare.index), bare, in_place);
}

void Exchange::receive(Channel& channel, const Message& message, bool in_place) {
  Instance& instance = channel.instance;
  const bool takes_runs = channel.carrier != nullptr && channel.carrier->takes_runs(message.head);
  HopBundles* onward =
      takes_runs && message.from != pe_.rank ? channel.carrier->bundles() : nullptr;
  const std::uint64_t hops = instance.figures.hops;
  parcels_.clear();
  arrived_runs_.clear();
  arrived_parcels_.clear();
  Relaying relayed;
  std::span<const SharedBytes> parts = message.body.parts;
  for (Bytes left = message.body.bytes; !left.empty();) {
    const RecordRun run = RecordRun::take(left);
    if (takes_runs && run.header.destination == pe_.rank) {
      arrived_runs_.push_back(run);
    } else if (onward != nullptr && run.header.destination != RunHeader::kWholeParcel) {
      onward->add(run, message.priority);
      ++relayed.runs;
      relayed.bytes += run.contents.size();
    } else {
      run.read_parcels(parts, parcels_);
    }
  }
  relayed.parcels = parcels_.size();
  if (relayed.runs + relayed.parcels != 0 || !message.head.empty() || !takes_runs) {
    pe_.transport.spend_relaying(relayed);
    in_place_ = in_place;
    channel.strategy->receive(channel.link, message.from, message.head, parcels_);
    in_place_ = false;
    instance.relieve_pressure();
    if (instance.rounds) instance.rounds->strategy_ran();
  }
  if (instance.figures.hops != hops && pe_.outbox.is_backed_up()) {
    for (Bytes left = message.body.bytes; !left.empty();) {
      pe_.outbox.push_back_on(RecordRun::take(left).header.origin);
    }
  }
  run_arrivals(instance.id, in_place, message.body.owner);
}

/// Running them here, not from the queue, is what holds back the sender of a busy PE.
void Exchange::run_arrivals(std::uint64_t id, bool in_place, Blob* owner) {
  // Between two methods, another transmission may come out of `early_`.
  std::vector<RecordRun> runs = std::move(arrived_runs_);
  std::vector<Envelope> parcels = std::move(arrived_parcels_);
  for (const RecordRun& run : runs) {
    const Receipt receipt = receipt_of(id, run.header.flags);
    if (in_place) {
      run_records(receipt, run.header.origin, run.contents, owner);
      continue;
    }
    for (Bytes left = run.contents; !left.empty();) {
      const Envelope envelope{take_record(left, run.header.origin), -1,
                              static_cast<std::uint8_t>(run.header.flags)};
      hand_over(id, pe_.rank, envelope, nullptr, 1);
    }
  }
  for (const Envelope& envelope : parcels) {
    if (pe_.scheduler.preempted()) {
      hand_over(id, pe_.rank, envelope, nullptr, 1);
    } else {
      run_arrival(receipt_of(id, envelope.flags), envelope.message);
    }
  }
  arrived_runs_ = std::move(runs);  // For their memory.
  arrived_parcels_ = std::move(parcels);
}

void Exchange::run_records(Receipt receipt, int origin, Bytes records, Blob* owner) {
  Scheduler& scheduler = pe_.scheduler;
  for (bool first = true; !records.empty() && !scheduler.halted(); first = false) {
    if (!first && scheduler.preempted()) {
      return scheduler.continue_later([=, this, rest = keep_bytes(records, owner)] {
        run_records(receipt, origin, rest.bytes(), owner_of(rest));
      });
    }
    const std::uint64_t count = scheduler.run_inner(records);
    if (count == 0) {
      run_arrival(receipt, take_record(records, origin));
    } else if (receipt.route != 0) {
      redeem(receipt, count);
    }
  }
}

void Exchange::run_arrival(const Receipt& receipt, const Message& message) {
  Scheduler& scheduler = pe_.scheduler;
  const bool runs_now =
      receipt.route != 0 && message.priority == 0 &&
      scheduler.residents.of(message.index).find(message.target, message.head) != nullptr;
  if (!runs_now) {
    return with_receipt(receipt, message,
                        [&](const Message& each) { scheduler.accept_inner(each); });
  }
  scheduler.accept_inner(message);
  redeem(receipt, 1);
}

void Exchange::hand_over(std::uint64_t route, int to, const Envelope& envelope, const Bytes* note,
                         int answers) {
  const bool gathers = (envelope.flags & Envelope::kGathers) != 0;
  Message message = envelope.message;
  std::vector<std::byte> head;
  if (gathers || note != nullptr) {
    head.assign(message.head.begin(), message.head.end());
    if (gathers) {
      std::ranges::copy(pack(Upstream{envelope.upstream, answers}), std::back_inserter(head));
    }
    if (note != nullptr) head.insert(head.end(), note->begin(), note->end());
    message.head = head;
  } else if (in_place_ && envelope.arriving && message.priority == 0) {
    return arrived_parcels_.push_back(envelope);
  }
  message.from = pe_.rank;
  with_receipt(receipt_of(route, envelope.flags), message,
               [&](const Message& each) { pe_.outbox.send_announced(to, each); });
}

}  // namespace amulet::detail
