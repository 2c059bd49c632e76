// Everything that a PE sends goes through here: it is placed, counted, charged and paced.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "amulet/runtime/machine/invariant.hpp"
#include "amulet/runtime/machine/port.hpp"
#include "amulet/runtime/messages/sender.hpp"
#include "amulet/runtime/scheduler/observer.hpp"
#include "amulet/runtime/scheduler/run_queue.hpp"

namespace amulet::detail {

class Activity;
class Pe;
struct StrategyRoutes;

/// Whether an operation is the program's, and so throws at +buffer-limit.
enum class Limit : bool { waived, applies };

/// There are two ways to send. `open` has the caller pack a body straight into the lane; `send`
/// takes a message that is packed already, and never fails. Neither runs a method.
class Outbox : public Sender {
 public:
  explicit Outbox(Pe& pe);

  Pe& pe() const { return pe_; }

  /// Throws if the program's waiting messages hold more than +buffer-limit. Each of its operations
  /// calls this before it changes anything. Outside users' code, it never throws.
  void admit() {
    if (backlog() + held_bytes_ > high_water_or_limit_) [[unlikely]] {
      check_limit();
    }
  }

  /// Writes a message's front into the lane to PE `to`, and counts it as sent. The caller packs
  /// `size` bytes of body, and commits or calls `abandon`. It fails if the message needs `send`.
  /// Within a scope it issues a ticket, which `send` leaves to its caller.
  Opening open(int to, Message front, std::size_t size, Limit limit);

  /// The same in any `lane` that has `room_for` the message, such as a strategy's bundle.
  Opening open_in(Lane& lane, int to, Message front, std::size_t size);
  std::size_t room_for(const Message& front, std::size_t size) const {
    // An observer may make the record long.
    const std::size_t offset =
        is_observed() ? record::body_offset_as<record::kLong>(front) : record::body_offset(front);
    return offset + (scope_ == nullptr ? 0 : sizeof(Ticket)) + size;
  }

  /// As `try_open_short`, for a message that may have a priority or a head.
  template <std::uint64_t Flags>
  [[gnu::always_inline]] Opening try_open_long(int to, const Message& front, std::size_t size) {
    Lane* lane = &port.recent_lanes().of(to);
    if (lane->peer != to) return {};
    if (front.priority != 0 && to == queue.own.peer) {
      lane = queue.find_level(front.priority);
      if (lane == nullptr) return {};
    } else if (should_overtake(*lane, front.priority)) {
      return {};
    }
    return try_record<Flags>(*lane, front, size);
  }

  /// Tells the observers of a message that one of those two has started.
  [[gnu::always_inline]] void note_opened(int to, HandlerId handler, std::size_t size) {
    for (Observer* observer : observers_) observer->opened(to, handler, size);
  }

  void abandon() {
    --traffic_.sent;
    if (scope_ != nullptr) --scope_->issued;
    end_packing();
  }
  /// Brackets the packing of an open message, if that may run users' code.
  void begin_packing() { attention_ |= kPacking; }
  void end_packing() { attention_ &= ~kPacking; }
  bool is_packing() const { return (attention_ & kPacking) != 0; }

  /// Sends any message to any PE, this one too. It copies or shares the bytes. It is safe while a
  /// message is open, as when a pup prints.
  void send(int to, const Message& message);

  /// The two halves of `send`, for a message that may first travel inside others: telling the
  /// observers, who may mark it, and sending it without their knowledge.
  void announce(int to, Message& message) {
    for (Observer* observer : observers_) observer->sending(to, message);
  }
  void send_announced(int to, const Message& message);
  bool is_observed() const { return !observers_.empty(); }

  /// Has the open bundles leave, unless one of them is being written.
  void flush() {
    if (!is_packing()) port.flush();
  }
  /// Called after each step of the scheduler. Bundles wait a little if more is to come.
  void flush_if_due(bool worked);
  /// The method that is starting may be long. Bundles leave now, and again after its `sends`-th
  /// message; or if it sends few, or nobody knows, after each of its first few.
  void expect_long_method(std::uint32_t sends);
  /// That method has ended. Returns the time that flushing took from it.
  Duration end_long_method();

  void observe(Observer& observer);
  /// From now on, every send has this reason for attention.
  void always_attend(Attention reason) { attention_ |= reason; }

  /// Whether the messages that wait for the program hold more than +buffer-limit by themselves.
  bool holds_too_much() const { return held_bytes_ > limit_; }

  void count_sent(std::uint64_t messages) { traffic_.sent += messages; }
  void count_received(std::uint64_t messages = 1) { traffic_.received += messages; }

  /// Bytes that this PE holds and that will leave without the program's help.
  std::uint64_t backlog() const { return port.backlog() + queue.bytes() + charged_bytes_; }
  /// That many bytes of the backlog are the runtime's doing, and do not count against the limit.
  void excuse(std::uint64_t bytes) { excused_bytes_ += bytes; }
  /// Called between batches, to note the high water and to let excuses end with their backlog.
  void review() {
    if (excused_bytes_ != 0 || backlog() + held_bytes_ > high_water_or_limit_) check_limit();
  }
  /// The most that waiting messages have held, sampled between batches and every few tens of
  /// kilobytes.
  std::uint64_t high_water() const { return high_water_; }

  /// Set whenever some tens of kilobytes have been sent, so that `throttle` suspends.
  bool pressed() const { return since_released_ >= kPressure; }
  void press() { since_released_ = kPressure; }
  /// Wakes `activity` when the backlog is small.
  void throttle(Activity& activity) { throttled_.push_back(&activity); }
  bool has_throttled() const { return !throttled_.empty() || !bursts_.empty(); }
  /// Runs `rest`, the next part of a burst of the runtime's own, as a message of that priority,
  /// once what waits here now has left.
  void pace(int priority, std::function<void()> rest);
  bool is_backed_up() const { return backlog() > large_backlog_; }
  void abandon_bursts() { bursts_.clear(); }
  /// Called after passing on a message from `origin`, whose own backlog does not show it. If such
  /// messages pile up here, that PE's throttled producers wait until they have drained.
  void push_back_on(int origin);
  /// Lets producers go on, here and elsewhere, if the backlog has drained. Returns whether any did.
  bool relieve() { return (has_throttled() || !pushed_back_on_.empty()) && release_producers(); }

  RunQueue queue;
  Port port;
  const StrategyRoutes* routes = nullptr;  ///< One of the services, which sends need.

 private:
  friend class InFlight;
  friend class Charge;

  static constexpr std::uint64_t kPressure = std::uint64_t{28} * 1024;

  struct Burst {
    std::uint64_t queued_before;  ///< It waits until the port has drained this much.
    int priority;
    std::function<void()> rest;
  };

  /// Whether a message to another PE should pass its lane, as a packet of its own.
  static bool should_overtake(const Lane& lane, int priority) {
    return priority < 0 && Port::can_be_overtaken(lane);
  }

  bool can_use_lane(int to, int priority);
  void make_room(Lane& lane, std::size_t size, Limit limit);
  void send_slowly(int to, Message message);
  void place(int to, const Message& message);
  void flush_early();
  void check_limit();
  bool release_producers();
  static void pushed_back(Pe& pe, const Message& message, int change);

  std::uint64_t since_released_ = 0;
  Pe& pe_;
  std::vector<Observer*> observers_;

  std::uint64_t flush_at_ = 0;  ///< The value of `traffic_.sent` at which bundles leave.
  bool uses_bundles_;
  std::uint32_t early_flushes_ = 0;  ///< Still to come for the running method.
  Duration flushing_time_{};
  std::optional<Duration> bundles_opened_;

  const std::uint64_t limit_;
  const std::uint64_t large_backlog_;
  std::uint64_t high_water_ = 0;
  std::uint64_t high_water_or_limit_ = 0;  ///< Whichever is lower.
  std::uint64_t charged_bytes_ = 0;
  std::uint64_t held_bytes_ = 0;
  std::uint64_t excused_bytes_ = 0;

  std::vector<Activity*> throttled_;
  std::vector<Burst> bursts_;
  std::vector<int> pushed_back_on_;
  int pushes_back_ = 0;  ///< From other PEs. It may dip under 0, as their messages overtake.
};

/// While it lives, quiescence counts one more message as under way. It stands for work that will go
/// on by itself, such as a bundle in a strategy's hands.
class InFlight {
 public:
  explicit InFlight(Outbox& outbox) : outbox_(&outbox) { ++outbox.traffic_.sent; }
  InFlight(const InFlight&) = delete;
  InFlight& operator=(const InFlight&) = delete;
  ~InFlight() {
    if (outbox_ != nullptr) outbox_->count_received();
  }

  /// Leaves it to a message that `send` does not count. Its receiver calls `count_received`.
  void pass_on() { outbox_ = nullptr; }

 private:
  Outbox* outbox_;
};

/// What messages wait for, outside the lanes.
enum class WaitsFor : bool {
  runtime,  ///< They will move on by themselves, so they are backlog, and `throttle` waits for it.
  program,  ///< An insert, say. They count only against +buffer-limit.
};

/// Memory that a higher layer holds for messages. It counts for as long as this lives.
class Charge {
 public:
  Charge() = default;
  Charge(Outbox& outbox, std::uint64_t bytes, WaitsFor reason = WaitsFor::runtime)
      : outbox_(&outbox), reason_(reason) {
    add(bytes);
  }
  Charge(Charge&& other) noexcept { *this = std::move(other); }
  Charge& operator=(Charge&& other) noexcept {
    std::swap(outbox_, other.outbox_);
    std::swap(bytes_, other.bytes_);
    std::swap(reason_, other.reason_);
    return *this;
  }
  ~Charge() {
    if (bytes_ != 0) remove(bytes_);
  }

  std::uint64_t bytes() const { return bytes_; }

  void add(std::uint64_t bytes) {
    bytes_ += bytes;
    total() += bytes;
    if (reason_ == WaitsFor::runtime) outbox_->since_released_ += bytes;
  }

  void remove(std::uint64_t bytes) {
    invariant(bytes <= bytes_, "no more is refunded than was charged");
    bytes_ -= bytes;
    total() -= bytes;
  }

 private:
  std::uint64_t& total() const {
    return reason_ == WaitsFor::runtime ? outbox_->charged_bytes_ : outbox_->held_bytes_;
  }

  Outbox* outbox_ = nullptr;
  std::uint64_t bytes_ = 0;
  WaitsFor reason_ = WaitsFor::runtime;
};

/// Throws the Error that tells of +buffer-limit.
[[noreturn]] void reject_backlog(const Pe& pe);

}  // namespace amulet::detail
