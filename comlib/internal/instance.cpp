// Builds a route's strategy, and serves its Link.
#include "amulet/comlib/internal/instance.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "amulet/comlib/internal/configuration.hpp"
#include "amulet/comlib/internal/exchange.hpp"
#include "amulet/comlib/internal/probe.hpp"
#include "amulet/comlib/internal/rounds.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

constexpr std::uint64_t kMostHeldBytes = std::uint64_t{16} << 20;

}  // namespace

Channel::Channel(Instance& instance, std::uint32_t number)
    : instance(instance), link(*this), number_(number) {}

Channel::~Channel() { instance.pe.scheduler.cancel(*this); }

void Channel::transmit(int next_pe, comlib::Bundle& bundle, Bytes head, std::size_t room) {
  if (next_pe < 0 || next_pe >= instance.pe.num_pes) {
    check_pe(next_pe, fmt::format("the strategy \"{}\"", instance.spec.name));
  }
  StrategyFigures& figures = instance.figures;
  figures.hops += bundle.count_;
  ++figures.bundles;
  figures.bundle_bytes += bundle.size();
  figures.bundle_room += room == 0 ? 0 : std::max(room, bundle.size());
  instance.pe.port.trace({Tracepoint::Kind::relay, next_pe, bundle.size()});
  instance.send(next_pe, number_, head,
                {{bundle.buffer_.data(), bundle.used_}, owner_of(bundle.buffer_), bundle.parts_},
                bundle.priority_);
  bundle.clear();
}

void Channel::wake_after(Duration delay) {
  instance.pe.scheduler.set(*this, instance.pe.transport.now() + delay);
}

void Channel::wake_when_idle() { instance.pe.scheduler.when_idle(*this); }

void Channel::ring() {
  strategy->flush(link, comlib::Reason::timer);
  if (instance.rounds) instance.rounds->strategy_ran();
}

void Channel::run() {
  strategy->flush(link, comlib::Reason::idle);
  if (instance.rounds) instance.rounds->strategy_ran();
}

Instance::Instance(Exchange& exchange, Pe& pe, Route route)
    : exchange(exchange),
      pe(pe),
      route(route),
      spec(route.spec()),
      id(route.id()),
      figures(pe.service<Figures>().strategies[spec.name]),
      held(pe.outbox, 0, WaitsFor::program),
      allowance_(std::min(kMostHeldBytes, pe.process.settings.buffer_limit / 4)),
      introduced_(pe.num_pes) {
  introduced_[pe.rank] = true;
  if (spec.rounds.empty()) return;
  auto given = unpack<RoundsSpec>(spec.rounds);
  descriptor = std::move(given.descriptor);
  rounds = std::make_unique<Rounds>(*this, std::move(given.on_finish));
}

Instance::~Instance() = default;

void Instance::start() {
  auto& all = *pe.collections;
  for (const comlib::Members* side : {&descriptor.sources(), &descriptor.destinations()}) {
    const std::uint64_t collection = collection_id_of(*side);
    if (collection == 0 || all.find(collection) != nullptr) continue;
    if (!all.was_destroyed(collection)) {
      return all.when_known(collection, [this](Collection* /*known*/) { start(); });
    }
    descriptor = {descriptor.sources(), {}};  // Without its map, nobody can be left out.
  }
  const auto [kind, value] = exchange.configuration.resolve(spec);
  figures.kind = kind->name;
  add_channel(
      [&, kind = kind, value = &value](comlib::Link& link) { return kind->make(*value, link); });
  exchange.became_ready(*this);
  if (rounds) rounds->review();
}

Channel& Instance::add_channel(
    const std::function<std::unique_ptr<comlib::Strategy>(comlib::Link&)>& make) {
  Channel& channel = *channels.emplace_back(std::make_unique<Channel>(*this, channels.size()));
  channel.strategy = make(channel.link);
  return channel;
}

void Instance::submit(const comlib::Parcel& parcel) {
  ++figures.messages;
  figures.bytes += parcel.size();
  if (parcel.in_round()) rounds->weigh(parcel);
  if (!ready()) [[unlikely]] {
    pes_of(parcel).each([&](int to, const Bytes* note) {
      exchange.hand_over(id, to, envelope_of(parcel), note, 1);
    });
    return;
  }
  channels.front()->strategy->submit(channels.front()->link, parcel);
  relieve_pressure();
}

void Instance::send(int to, std::uint32_t channel, Bytes head, const Body& body, int priority) {
  Message message{.handler = handler_of<Raw<&Exchange::arrive>>.id,
                  .index = channel,
                  .target = id,
                  .priority = priority,
                  .head = head,
                  .body = body};
  std::vector<std::byte> longer;
  if (!introduced_[to]) [[unlikely]] {
    introduced_[to] = true;
    longer = pack(spec);
    longer.insert(longer.end(), head.begin(), head.end());
    message.head = longer;
    message.index |= kIntroduces;
  }
  pe.outbox.send(to, message);
}

void Instance::flush(comlib::Reason reason) {
  for (const auto& channel : channels) channel->strategy->flush(channel->link, reason);
}

void Instance::drain() {
  if (held_bundles == 0) return;
  flush(comlib::Reason::drain);
  if (held_bundles == 0) return;
  throw Error(fmt::format("the strategy \"{}\", of kind {}, still holds messages after a drain",
                          spec.name, figures.kind));
}

}  // namespace amulet::detail

namespace amulet::comlib {

void Strategy::receive(Link& link, int /*from_pe*/, Bytes /*head*/,
                       std::span<const Parcel> parcels) {
  for (const Parcel& parcel : parcels) submit(link, parcel);
}

void Strategy::close_round(Link& link, const RoundSummary& /*summary*/) {
  flush(link, Reason::round);
}

Link::Link(detail::Channel& channel) : channel_(channel), pe_(detail::this_pe().rank) {}

const Topology& Link::topology() const { return channel_.instance.pe.topology(); }

const Descriptor& Link::descriptor() const { return channel_.instance.descriptor; }

std::optional<Costs> Link::costs() { return channel_.instance.pe.service<detail::Probe>().ask(); }

Parcel Link::deliver(const Parcel& parcel) {
  const detail::PeList& pes = pes_of(parcel);
  const int position = pes.find(pe_);
  if (position < 0) return parcel;
  const detail::Instance& instance = channel_.instance;
  instance.exchange.hand_over(instance.id, pe_, envelope_of(parcel),
                              pes.notes.empty() ? nullptr : &pes.notes[position], pes.size);
  return pes.size == 1 ? Parcel() : onward(parcel);
}

Parcel Link::onward(const Parcel& parcel) const {
  const detail::PeList& pes = pes_of(parcel);
  const int position = pes.find(pe_);
  if (position < 0) return parcel;
  detail::PeList others;
  others.add_slice(pes, position + 1, pes.size - position - 1);
  others.add_slice(pes, 0, position);
  detail::Envelope envelope = envelope_of(parcel);
  if ((envelope.flags & detail::Envelope::kGathers) != 0) envelope.upstream = pe_;
  return {envelope, std::move(others)};
}

void Link::transmit(int next_pe, const Parcel& parcel, Bytes head) {
  Bundle bundle(*this);
  bundle.add(parcel);
  if (!bundle.empty()) transmit(next_pe, bundle, head);
}

void Link::transmit(int next_pe, Bundle& bundle, Bytes head, std::size_t room) {
  channel_.transmit(next_pe, bundle, head, room);
}

void Link::wake_after(Duration delay) { channel_.wake_after(delay); }

void Link::wake_when_idle() { channel_.wake_when_idle(); }

Link& Link::branch(const std::function<std::unique_ptr<Strategy>(Link&)>& make) {
  return channel_.instance.add_channel(make).link;
}

Strategy& Link::strategy() const { return *channel_.strategy; }

void Link::explain(std::string choice) { channel_.instance.figures.choice = std::move(choice); }

}  // namespace amulet::comlib
