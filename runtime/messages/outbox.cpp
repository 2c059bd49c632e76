// The outbox's slower work: large messages, when bundles leave, limits, and holding producers back.
#include "amulet/runtime/messages/outbox.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {
namespace {

/// Throttled producers go on when the backlog is no more than this.
constexpr std::uint64_t kSmallBacklog = std::uint64_t{32} << 10;
/// A PE that passes messages on pushes back above this, or a share of a small +buffer-limit.
constexpr std::uint64_t kLargeBacklog = std::uint64_t{1} << 20;
constexpr Duration kOldestBundle = std::chrono::microseconds(200);
constexpr std::uint32_t kFewSends = 4;

[[gnu::always_inline]] inline void write_into(Lane& lane, const Message& message) {
  lane.copy(lane.cursor + record::body_offset(message), message.body.bytes);
  lane.commit(record::write_front(lane.cursor, message, message.body.bytes.size()));
}

}  // namespace

Outbox::Outbox(Pe& pe)
    : queue(pe.rank, pe.process.settings.chaos),
      port(queue.own, pe.process.topology, pe.transport),
      pe_(pe),
      uses_bundles_(pe.process.settings.bundles_expected),
      limit_(pe.process.settings.buffer_limit),
      large_backlog_(std::min(kLargeBacklog, limit_ / 16)) {
  traffic_ = {pe.process.settings.first_count, pe.process.settings.first_count};
  if (queue.chaos) attention_ = kMarking;
  recent_lanes_ = &port.recent_lanes();
}

void Outbox::observe(Observer& observer) {
  observers_.push_back(&observer);
  always_attend(kCounting);
}

[[gnu::always_inline]] inline bool Outbox::can_use_lane(int to, int priority) {
  if (is_packing()) return false;
  if (priority == 0) return true;
  if (to == pe_.rank) return !queue.chaos;
  return !should_overtake(port.lane_to(to), priority);
}

Opening Outbox::open(int to, Message front, std::size_t size, Limit limit) {
  const bool flushes = (attention_ & kFlushing) != 0 && traffic_.sent + 1 == flush_at_;
  if (flushes || !can_use_lane(to, front.priority)) return {};
  Lane& lane = to == pe_.rank ? queue.queue_for(front.priority) : port.lane_to(to);
  const std::size_t room = room_for(front, size);
  if (room > lane.largest) return {};
  if (!lane.fits(room)) make_room(lane, room, limit);
  return open_in(lane, to, front, size);
}

Opening Outbox::open_in(Lane& lane, int to, Message front, std::size_t size) {
  // Only a strategy's lane gets this far when a flush is due, and the flush leaves that lane alone.
  if (traffic_.sent + 1 == flush_at_) flush_early();
  front.body.bytes = {lane.cursor, size};
  announce(to, front);
  front.ticket = issue();
  ++traffic_.sent;
  lane.open_word = record::write_front(lane.cursor, front, size);
  return {&lane, lane.cursor + record::body_offset(front)};
}

void Outbox::make_room(Lane& lane, std::size_t size, Limit limit) {
  if (limit == Limit::applies) admit();
  if (lane.peer == pe_.rank) {
    static_cast<RecordQueue&>(lane).grow(size);
  } else {
    port.make_room(lane, size);
  }
  since_released_ += lane.limit - lane.cursor;
}

void Outbox::send(int to, const Message& message) {
  Lane& lane = port.recent_lanes().of(to);
  const std::size_t size = record::body_offset(message) + message.body.bytes.size();
  if (attention_ != 0 || message.priority != 0 || !message.body.parts.empty() || lane.peer != to ||
      size > lane.largest || !lane.fits(size)) {
    return send_slowly(to, message);
  }
  write_into(lane, message);
  traffic_.sent += message.control ? 0 : 1;
}

/// For a message that observers must see, or that may add to the backlog.
[[gnu::noinline]] void Outbox::send_slowly(int to, Message message) {
  message.from = pe_.rank;
  announce(to, message);
  send_announced(to, message);
}

void Outbox::send_announced(int to, const Message& message) {
  const bool is_runtimes = pe_.scheduler.context().method == nullptr;
  const std::uint64_t before = is_runtimes ? backlog() : 0;
  place(to, message);
  if (is_runtimes) excuse(std::max(backlog(), before) - before);
  if (!message.control && ++traffic_.sent == flush_at_) flush_early();
}

[[gnu::always_inline]] inline void Outbox::place(int to, const Message& message) {
  if (to == pe_.rank) {
    const std::uint64_t before = queue.bytes();
    if (message.control && !is_packing()) {
      queue.own.push(message);
    } else {
      queue.push(message, is_packing() ? Turn::last : Turn::ordinary);
    }
    since_released_ += queue.bytes() - before;
    return;
  }
  Lane& lane = port.lane_to(to);
  const std::size_t size = record::body_offset(message) + message.body.bytes.size();
  if (size > lane.largest || !message.body.parts.empty() || !can_use_lane(to, message.priority)) {
    press();
    return port.send_apart(to, message);
  }
  if (!lane.fits(size)) make_room(lane, size, Limit::waived);
  write_into(lane, message);
}

void Outbox::flush_if_due(bool worked) {
  uses_bundles_ = true;
  // Modelled methods are too short for their bundles to age, and an idle simulated PE takes no
  // step.
  const bool more_to_send =
      pe_.process.simulated ? worked && !throttled_.empty() : !queue.empty() || has_throttled();
  if (more_to_send && !pe_.scheduler.halted()) {
    const Duration now = pe_.transport.now();
    if (!bundles_opened_) bundles_opened_ = now;
    if (now - *bundles_opened_ < kOldestBundle) return;
  }
  bundles_opened_.reset();
  port.flush();
}

void Outbox::expect_long_method(std::uint32_t sends) {
  if (!uses_bundles_) return;
  port.flush();
  attention_ |= kFlushing;
  early_flushes_ = sends > kFewSends ? 1 : kFewSends;
  flush_at_ = traffic_.sent + (sends > kFewSends ? sends : 1);
}

void Outbox::flush_early() {
  if (early_flushes_ == 0) return;
  if (port.has_open_bundles()) {
    const Duration before = pe_.transport.now();
    flush();
    flushing_time_ += pe_.transport.now() - before;
  }
  ++flush_at_;
  if (--early_flushes_ == 0) attention_ &= ~kFlushing;
}

Duration Outbox::end_long_method() {
  early_flushes_ = 0;
  attention_ &= ~kFlushing;
  return std::exchange(flushing_time_, {});
}

void Outbox::check_limit() {
  const std::uint64_t waiting = backlog() + held_bytes_;
  high_water_ = std::max(high_water_, waiting);
  high_water_or_limit_ = std::min(high_water_, limit_);
  excused_bytes_ = std::min(excused_bytes_, backlog());
  const Scheduler& scheduler = pe_.scheduler;
  if (waiting - excused_bytes_ > limit_ && scheduler.context().method != nullptr &&
      !scheduler.halted()) {
    reject_backlog(pe_);
  }
}

void reject_backlog(const Pe& pe) {
  throw Error(fmt::format(
      "the messages waiting on PE {} hold more than the limit of {} bytes; have the sender "
      "`co_await amulet::throttle()` as it goes, or raise +buffer-limit",
      pe.rank, pe.process.settings.buffer_limit));
}

void Outbox::pace(int priority, std::function<void()> rest) {
  bursts_.push_back({port.ever_queued(), priority, std::move(rest)});
}

void Outbox::push_back_on(int origin) {
  if (!is_backed_up() || origin == pe_.rank) return;
  if (std::ranges::find(pushed_back_on_, origin) != pushed_back_on_.end()) return;
  pushed_back_on_.push_back(origin);
  post_at_once<&pushed_back>(pe_, origin, 1);
}

/// Runs on a producer's PE when a relay's backlog rises (+1) or has drained (-1). Throttled
/// producers there wait while the sum is above zero.
void Outbox::pushed_back(Pe& pe, const Message& /*message*/, int change) {
  pe.outbox.pushes_back_ += change;
}

bool Outbox::release_producers() {
  bool any = false;
  if (!pushed_back_on_.empty() && backlog() <= large_backlog_ / 4) {
    for (const int origin : std::exchange(pushed_back_on_, {})) {
      post_at_once<&pushed_back>(pe_, origin, -1);
    }
    any = true;
  }
  // Bursts are in the order of their marks.
  const auto still_waiting = std::ranges::find_if(
      bursts_, [&](const Burst& burst) { return burst.queued_before > port.ever_drained(); });
  for (auto burst = bursts_.begin(); burst != still_waiting; ++burst, any = true) {
    pe_.scheduler.run_later(burst->priority, Turn::ordinary, std::move(burst->rest));
  }
  bursts_.erase(bursts_.begin(), still_waiting);
  if (throttled_.empty() || backlog() > kSmallBacklog || pushes_back_ > 0) return any;
  since_released_ = 0;
  for (Activity* activity : throttled_) activity->wake();
  throttled_.clear();
  return true;
}

}  // namespace amulet::detail
