// What happens at each event while +stats, +trace or +report is on.
#include "amulet/runtime/trace/recorder.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>

#include "amulet/runtime/machine/buffer_pool.hpp"
#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/trace/trace.hpp"

namespace amulet {
namespace detail {
namespace {

constexpr unsigned kMostGroups = 128;
constexpr Ticks kMostTicksFromBase = 1 << 20;
constexpr std::size_t kTimeBins = 512;
constexpr std::size_t kSizeClasses = 48;
constexpr std::size_t kMostBalancings = 64;
constexpr std::size_t kMostRegionNames = 256;
constexpr std::size_t kLongestRegionName = 200;
constexpr std::string_view kOtherRegions = "(other regions)";
/// Set in the mark of a message that has not left the PE that sent it.
constexpr std::uint64_t kAtOrigin = std::uint64_t{1} << 63;

/// Never cuts a UTF-8 character in two.
std::string_view shortened(std::string_view name) {
  std::size_t size = std::min(name.size(), kLongestRegionName);
  while (size != 0 && size < name.size() && (name[size] & 0xc0) == 0x80) --size;
  return name.substr(0, size);
}

/// Taking a fault for every 4 KiB would cost more than recording the events that fill them.
void prefer_huge_pages(std::vector<TraceEvent>& events) {
  constexpr std::size_t kPage = std::size_t{2} << 20;
  void* start = events.data();
  std::size_t bytes = events.capacity() * sizeof(TraceEvent);
  if (std::align(kPage, kPage, start, bytes)) madvise(start, bytes / kPage * kPage, MADV_HUGEPAGE);
}

}  // namespace

int group_shift(int num_pes) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(num_pes - 1) / kMostGroups));
}

Recorder::Recorder(Pe& pe, std::size_t most_events)
    : pe_(pe),
      figures_(pe.service<Figures>()),
      most_events_(most_events),
      group_shift_(group_shift(pe.num_pes)),
      uses_ticks_(most_events == 0 && !pe.process.simulated),
      nanoseconds_per_tick_(1 / pe.scheduler.ticks_per_nanosecond()),
      last_mark_(static_cast<std::uint64_t>(pe.rank + 1) << kMarkCountBits),
      next_overwritten_(most_events / 2),
      tally_slots_(all_handlers().size()),
      sent_to_(pe.num_pes) {
  recording_.timeline.bins.resize(kTimeBins);
  recording_.flows.resize(((pe.num_pes - 1) >> group_shift_) + 1);
  recording_.sizes.resize(kSizeClasses);
  recording_.events.reserve(most_events);
  prefer_huge_pages(recording_.events);
  figures_.wanted = true;
  pe.scheduler.observe(*this, uses_ticks_ ? kEnds | kCounts : kStarts | kEnds | kMessages);
  pe.port.tracer = this;
}

/// No two readings are equal, as viewers cannot tell the order of events at one time, and stack
/// them. A simulated clock, which stands still in a method, is moved on to keep up.
inline std::int64_t Recorder::now() {
  const std::int64_t time = pe_.transport.now().count();
  if (time > last_reading_) [[likely]] {
    return last_reading_ = time;
  }
  pe_.transport.spend(Duration(1));
  return ++last_reading_;
}

[[gnu::always_inline]] inline void Recorder::log(const TraceEvent& event) {
  std::vector<TraceEvent>& events = recording_.events;
  if (events.size() < most_events_) {
    events.emplace_back() = event;
    return;
  }
  events[next_overwritten_] = event;
  if (++next_overwritten_ == most_events_) next_overwritten_ = most_events_ / 2;
  ++recording_.dropped;
}

[[gnu::always_inline]] inline MethodTally& Recorder::tally_of(HandlerId handler) {
  if (handler != last_handler_) [[unlikely]] {
    find_tally(handler);
  }
  return *last_tally_;
}

[[gnu::noinline]] void Recorder::find_tally(HandlerId handler) {
  std::uint16_t& slot = tally_slots_[handler];
  if (slot == 0) {
    recording_.methods.push_back({.handler = handler});
    slot = static_cast<std::uint16_t>(recording_.methods.size());
  }
  last_handler_ = handler;
  last_tally_ = &recording_.methods[slot - 1];
}

[[gnu::noinline]] void Recorder::spread(std::int64_t Usage::* share, std::int64_t time) {
  Timeline& timeline = recording_.timeline;
  while (std::cmp_greater_equal(time >> timeline.shift, kTimeBins)) timeline.coarsen();
  for (std::int64_t from = since_; from < time;) {
    const std::int64_t bin = from >> timeline.shift;
    const std::int64_t until = std::min(time, (bin + 1) << timeline.shift);
    timeline.bins[bin].*share += until - from;
    from = until;
  }
  bin_ = &timeline.bins[time >> timeline.shift];
  bin_end_ = ((time >> timeline.shift) + 1) << timeline.shift;
}

inline void Recorder::end_run(std::int64_t time) {
  run_.amount = time - run_.time;
  tally_of(run_.name).add_run(run_.amount, run_.kind != TraceEvent::Kind::call);
  if (tracing()) log(run_);
}

inline void Recorder::change_to(State state, std::int64_t time) {
  if (state_ == State::busy) end_run(time);
  if (state_ != State::idle) {
    const auto share = state_ == State::busy ? &Usage::busy : &Usage::runtime;
    if (time < bin_end_) {
      bin_->*share += time - since_;
    } else {
      spread(share, time);
    }
  }
  state_ = state;
  since_ = time;
}

void Recorder::began(const Context& context) {
  change_to(State::busy, now());
  run_ = {.kind = pe_.scheduler.running() != nullptr ? TraceEvent::Kind::resumption
                                                     : TraceEvent::Kind::call,
          .name = context.method->id,
          .time = since_,
          .mark = std::exchange(arrived_mark_, 0)};
}

/// Reads both clocks afresh, so that an error in the rate of ticks does not add up.
[[gnu::noinline]] void Recorder::rebase(Ticks start) {
  base_time_ = pe_.transport.now().count();
  base_ticks_ = read_ticks();
  if (state_ != State::idle) return;
  const auto before = static_cast<double>(base_ticks_ - start) * nanoseconds_per_tick_;
  state_ = State::runtime;
  since_ = std::max(since_, base_time_ - static_cast<std::int64_t>(before));
}

/// Only with `uses_ticks_`, as the scheduler calls `ended` for an observer of starts.
void Recorder::method_ended(const Context& context, Ticks start, Ticks time) {
  if (state_ == State::idle || start + time - base_ticks_ > kMostTicksFromBase) [[unlikely]] {
    rebase(start);
  }
  const auto in_time = [&](Ticks ticks) {
    return static_cast<std::int64_t>(static_cast<double>(ticks) * nanoseconds_per_tick_);
  };
  const std::int64_t began = std::max(since_, base_time_ + in_time(start - base_ticks_));
  const std::int64_t length = in_time(time);
  last_reading_ = began + length;
  if (last_reading_ < bin_end_) [[likely]] {
    bin_->busy += length;
    bin_->runtime += began - since_;
  } else {
    spread(&Usage::runtime, began);
    since_ = began;
    spread(&Usage::busy, last_reading_);
  }
  since_ = last_reading_;
  tally_of(context.method->id).add_run(length, pe_.scheduler.running() != nullptr);
}

void Recorder::ended(const Context& context, Ticks start, Ticks time) {
  if (uses_ticks_) return method_ended(context, start, time);
  const auto* object = static_cast<const Object*>(context.actor);
  if (tracing() && object != nullptr && object->owner != nullptr && object->key.is_number()) {
    run_.collection = object->owner->id;
    run_.index = object->key.number();
  }
  change_to(State::runtime, now());
}

/// For a message that has been sent before. Returns whether it now leaves this PE.
[[gnu::noinline]] bool Recorder::count_resending(int pe, Message& message, std::uint64_t bytes) {
  const std::uint64_t mark = message.mark & ~kAtOrigin;
  if (mark == arrived_mark_) arrived_mark_ = 0;
  if (pe == pe_.rank) return false;
  if (mark != message.mark && std::cmp_equal(sender_of(mark), pe_.rank)) {
    // It only waited here, for its array to be created, say. This is its first real hop.
    Flow& own = recording_.flows[pe_.rank >> group_shift_];
    own.all.remove(bytes);
    own.direct.remove(bytes);
    recording_.flows[pe >> group_shift_].direct.add(bytes);
  } else {
    recording_.forwarded.add(bytes);
  }
  message.mark = mark;
  return true;
}

inline void Recorder::count_first_hop(Flow& flow, HandlerId handler, std::uint64_t bytes,
                                      bool direct) {
  tally_of(handler).sent.add(bytes);
  recording_.sizes[std::min<std::size_t>(std::bit_width(bytes), kSizeClasses - 1)].add(bytes);
  if (direct) flow.direct.add(bytes);
}

inline void Recorder::count_hop(Flow& flow, int pe, std::uint64_t bytes) {
  flow.all.add(bytes);
  sent_to_[pe] = 1;
}

void Recorder::opened(int pe, HandlerId method, std::size_t body_bytes) {
  Flow& flow = recording_.flows[pe >> group_shift_];
  count_hop(flow, pe, body_bytes);
  count_first_hop(flow, method, body_bytes, true);
}

void Recorder::sending(int pe, Message& message) {
  const Handler& handler = pe_.scheduler.handler(message.handler);
  if (message.control || handler.kind == HandlerKind::unlisted) return;
  const bool direct = is_direct(handler);
  const std::uint64_t bytes = direct ? message.body.size() : message.size();
  // The runtime's own messages are copied down trees, and each copy is a message of its own.
  const bool again = message.mark != 0 && (direct || pe == pe_.rank);
  Flow& flow = recording_.flows[pe >> group_shift_];
  if (!again) {
    message.mark = ++last_mark_ | (pe == pe_.rank ? kAtOrigin : 0);
    count_first_hop(flow, message.handler, bytes, direct);
  } else if (!count_resending(pe, message, bytes)) {
    return;
  }
  count_hop(flow, pe, bytes);
  if (!tracing()) return;
  log({.kind = again ? TraceEvent::Kind::forward : TraceEvent::Kind::send,
       .name = message.handler,
       .peer = pe,
       .time = now(),
       .amount = static_cast<std::int64_t>(bytes),
       .mark = message.mark & ~kAtOrigin});
}

inline void Recorder::thin_balancings() {
  while (figures_.balancings.size() > kMostBalancings) {
    figures_.balancings.erase(figures_.balancings.begin() + (kMostBalancings / 2));
    ++recording_.balancings_omitted;
  }
}

void Recorder::received(Message& message) {
  if (state_ != State::runtime) change_to(State::runtime, now());
  arrived_mark_ = message.mark & ~kAtOrigin;
  if (is_direct(pe_.scheduler.handler(message.handler))) {
    // One that `opened` counted may be sent on from here, and must then be known as an old one.
    if (uses_ticks_ && message.mark == 0) {
      message.mark = static_cast<std::uint64_t>(message.from + 1) << kMarkCountBits |
                     (message.from == pe_.rank ? kAtOrigin : 0);
    }
    return;
  }
  thin_balancings();
  if (!tracing() || message.mark == 0) return;
  log({.kind = TraceEvent::Kind::receive,
       .name = message.handler,
       .peer = message.from,
       .time = now(),
       .amount = static_cast<std::int64_t>(message.size()),
       .mark = arrived_mark_});
}

void Recorder::trace(const Tracepoint& point) {
  const auto note = [&](TraceEvent::Kind kind) {
    if (!tracing()) return;
    const auto bytes = static_cast<std::int64_t>(point.bytes);
    log({.kind = kind, .peer = point.peer, .time = now(), .amount = bytes});
  };
  switch (point.kind) {
    case Tracepoint::Kind::bundle:
      recording_.packets.add(point.bytes);
      return note(TraceEvent::Kind::bundle);
    case Tracepoint::Kind::unbundle:
      return note(TraceEvent::Kind::unbundle);
    case Tracepoint::Kind::relay:
      recording_.relayed.add(point.bytes);
      return note(TraceEvent::Kind::relay);
    case Tracepoint::Kind::migration:
      recording_.migrations.add(point.bytes);
      return note(TraceEvent::Kind::migration);
    case Tracepoint::Kind::scope_begun:
      return note(TraceEvent::Kind::scope_begun);
    case Tracepoint::Kind::scope_ended:
      return note(TraceEvent::Kind::scope_ended);
    case Tracepoint::Kind::idle:
      arrived_mark_ = 0;
      recording_.pool_high_water = pool_high_water();
      return change_to(State::idle, now());
    case Tracepoint::Kind::busy:
      return change_to(State::runtime, now());
  }
}

std::uint16_t Recorder::region_number(std::string_view name) {
  const auto known = region_numbers_.find(name);
  if (known != region_numbers_.end()) return known->second;
  if (region_names_.size() >= kMostRegionNames && name != kOtherRegions) {
    return region_number(kOtherRegions);
  }
  const auto number = static_cast<std::uint16_t>(region_names_.size());
  region_numbers_.emplace(region_names_.emplace_back(name), number);
  recording_.regions.push_back({.name = std::string(name)});
  return number;
}

std::size_t Recorder::open_region(std::string_view name) {
  if (free_regions_.empty()) {
    free_regions_.push_back(open_regions_.size());
    open_regions_.emplace_back();
  }
  const std::size_t slot = free_regions_.back();
  free_regions_.pop_back();
  const std::uint16_t number = region_number(shortened(name));
  open_regions_[slot] = {.start = now(), .name = number, .open = true};
  return slot;
}

void Recorder::close_region(std::size_t slot) {
  end_region(open_regions_[slot], now());
  free_regions_.push_back(slot);
}

void Recorder::end_region(OpenRegion& region, std::int64_t time) {
  region.open = false;
  const std::int64_t elapsed = time - region.start;
  RegionTally& tally = recording_.regions[region.name];
  ++tally.count;
  tally.time += elapsed;
  tally.longest = std::max(tally.longest, elapsed);
  if (!tracing()) return;
  const bool nests = state_ == State::busy && region.start > run_.time;
  log({.kind = nests ? TraceEvent::Kind::region : TraceEvent::Kind::spanning_region,
       .name = region.name,
       .time = region.start,
       .amount = elapsed});
}

void Recorder::name_objects() {
  auto& collections = *pe_.collections;
  boost::unordered_flat_map<std::pair<std::uint64_t, std::uint64_t>, std::size_t> places;
  std::vector<std::string>& names = recording_.object_names;
  for (TraceEvent& event : recording_.events) {
    if (event.collection == 0) continue;
    auto place = places.find({event.collection, event.index});
    if (place == places.end()) {
      const Collection* collection = collections.find(event.collection);
      if (collection == nullptr) {
        event.collection = 0;
        continue;
      }
      place = places.emplace(std::pair(event.collection, event.index), names.size()).first;
      names.push_back(collection->name_of(Key(event.index)));
    }
    event.index = place->second;
  }
}

Recording Recorder::take() {
  close();
  if (state_ != State::idle) change_to(State::idle, now());
  recording_.end = last_reading_;
  for (OpenRegion& region : open_regions_) {
    if (region.open) end_region(region, recording_.end);
  }
  sent_to_[pe_.rank] = 0;
  recording_.peers = std::ranges::count(sent_to_, 1);
  recording_.queue_high_water = pe_.outbox.high_water();
  thin_balancings();
  recording_.strategies = figures_.strategies;
  recording_.balancings = figures_.balancings;
  if (recording_.dropped != 0) {
    const auto events = recording_.events.begin();
    std::rotate(events + (most_events_ / 2), events + next_overwritten_, events + most_events_);
  }
  name_objects();
  return std::move(recording_);
}

}  // namespace detail

Region::Region(std::string_view name)
    : recorder_(detail::current_pe == nullptr
                    ? nullptr
                    : detail::current_pe->find_service<detail::Recorder>()) {
  if (recorder_ != nullptr) slot_ = recorder_->open_region(name);
}

void Region::close() {
  // A frame that never finished is destroyed after the recording has been taken.
  if (detail::current_pe == nullptr || detail::current_pe->port.tracer != recorder_) return;
  recorder_->close_region(slot_);
}

}  // namespace amulet
