// A PE's loop: it sends, polls, and runs one message or coroutine at a time.
#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "amulet/runtime/machine/machine.hpp"
#include "amulet/runtime/machine/port.hpp"
#include "amulet/runtime/machine/random.hpp"
#include "amulet/runtime/scheduler/alarm.hpp"
#include "amulet/runtime/scheduler/observer.hpp"
#include "amulet/runtime/scheduler/pacer.hpp"
#include "amulet/runtime/scheduler/priority_queue.hpp"
#include "amulet/runtime/scheduler/shortcut.hpp"
#include "amulet/runtime/tasks/activity.hpp"

namespace amulet::detail {

/// Runtime work that must not run inside a method. Asking twice before it runs asks once.
class Deferred {
 public:
  virtual void run() = 0;

 protected:
  ~Deferred();

 private:
  friend class Scheduler;
  std::vector<Deferred*>* list_ = nullptr;
};

/// What the scheduler needs of the layer that owns objects.
class Actors {
 public:
  virtual std::string name_of(const Actor& actor) const = 0;
  virtual void unpinned(Actor& actor) = 0;

 protected:
  ~Actors() = default;
};

/// Work that runs only after the messages of its priority, and that other PEs may take.
class SeedQueue {
 public:
  /// Runs one piece of priority `limit` or less. Returns whether there was one.
  virtual bool run_one(int limit) = 0;

 protected:
  ~SeedQueue() = default;
};

/// Totals for quiescence. Timers count as messages when they fire.
struct Traffic {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;

  friend bool operator==(const Traffic&, const Traffic&) = default;
};

class Scheduler final : public Worker {
 public:
  explicit Scheduler(Pe& pe);

  State step() override;
  Duration rest() override;

  /// Room for a body of `size` bytes in the lane to `pe`, unless the message needs `send`.
  /// It counts as sent from now, so whoever gives it up must call `abandon_opening`.
  [[gnu::always_inline]] Opening open(int pe, const Message& front, std::size_t size) {
    Lane& lane = port_.lane_to(pe);
    const std::size_t offset = record::body_offset(front);
    if (careful_sends_ || front.priority != 0 || offset + size > lane.largest) [[unlikely]] {
      return open_observed(lane, front, size);
    }
    std::byte* out = port_.reserve(lane, offset + size);
    ++traffic.sent;
    if (offset != record::kHeaderBytes) {
      return {out + offset, &lane, record::write_front(out, front, size)};
    }
    std::memcpy(out + sizeof(std::uint64_t), &front.target, sizeof front.target);
    return {out + offset, &lane, record::word_of(offset + size, front.index, front.handler)};
  }
  /// Sends any message to any PE, this one too. It copies or shares the bytes, and runs nothing.
  void send(int pe, const Message& message);

  /// Bracket users' code.
  void enter(Actor* actor, const Handler& method) {
    context_ = {actor, &method};
    if (watched_) [[unlikely]] {
      began();
    }
  }
  void leave() {
    if (watched_) [[unlikely]] {
      ended();
    }
    context_ = {};
  }
  const Handler& handler(HandlerId id) const { return *handlers_[id]; }
  const Context& context() const { return context_; }
  /// For `Observer::began`: whether a coroutine goes on, as against a method starting.
  bool resuming() const { return running_ != nullptr; }
  /// Names the object whose constructor is running, once it has an address.
  void set_actor(Actor* actor) { context_.actor = actor; }
  /// For work that no message carries: the priority that its coroutines will yield at.
  void set_priority(int priority) { priority_ = priority; }
  /// "Tile[3,5]", or "main".
  std::string name_of(const Context& context) const;

  /// Runs `deferred` as soon as the present handler returns.
  void soon(Deferred& deferred) {
    enlist(deferred, chores_);
    has_sequel_ = true;
  }
  /// Runs `deferred` when the PE is idle, or after a while if it never is.
  void eventually(Deferred& deferred) { enlist(deferred, lazy_chores_); }
  /// Runs `deferred` when the PE is idle and has no throttled producer, and no sooner.
  void when_idle(Deferred& deferred) { enlist(deferred, idle_chores_); }

  void set(Alarm& alarm, Duration deadline);
  void cancel(Alarm& alarm);
  bool has_alarms() const { return !alarms_.empty(); }

  /// Wakes `activity` behind the messages that now wait at its priority.
  void requeue(Activity& activity);
  /// Wakes `activity` when the backlog is small.
  void throttle(Activity& activity) { throttled_.push_back(&activity); }
  /// Called after passing on a message from `origin`, whose own backlog does not show it. If such
  /// messages pile up here, that PE's throttled producers wait until they have drained.
  void push_back_on(int origin);
  /// The handler of that, on the origin.
  static void pushed_back(Pe& pe, const Message& message, int change);
  std::vector<const Activity*> activities() const;

  void observe(Observer& observer);
  /// From now on every message to an object takes the general path, where it can be routed or
  /// counted.
  void forbid_sending_shortcuts();
  bool sending_shortcuts_forbidden() const { return shortcuts_forbidden_; }
  void set_actors(Actors& actors) { actors_ = &actors; }
  void set_seed_queue(SeedQueue& reserve) { seed_queue_ = &reserve; }
  /// Set under +chaos.
  std::optional<Random>& chaos() { return chaos_; }

  /// Ends the job, naming this PE and whatever was running.
  void fail(const std::exception_ptr& error) noexcept;
  /// From now on only control messages run.
  void halt();
  bool halted() const { return halted_; }
  /// Makes `step` report that this PE is done, once.
  void finish() { finished_ = true; }
  /// Destroys the frames that are still suspended.
  void abandon_activities();

  Shortcuts shortcuts;
  Traffic traffic;
  /// The large argument that the running method borrows, so that passing it on needs no copy.
  SharedBytes lent;

 private:
  friend class Activity;
  friend Room open_shortcut(std::uint64_t collection, std::uint64_t index,
                            std::size_t size) noexcept;
  friend Activity& suspend(std::coroutine_handle<> frame, const Waitable& reason);

  [[gnu::always_inline]] static void enlist(Deferred& deferred, std::vector<Deferred*>& list) {
    if (deferred.list_ != nullptr) return;
    deferred.list_ = &list;
    list.push_back(&deferred);
  }
  static bool run_chores(std::vector<Deferred*>& list);

  bool work();
  bool poll();
  bool run_local();
  bool run_queued(int limit, int most);
  bool run_reserve();
  bool ring_alarms();
  bool release_throttled();
  bool relent();
  Opening open_observed(Lane& lane, Message front, std::size_t size);
  void flush_if_due();
  void accept(const record::Unread& record);
  bool take_shortcut(const record::Unread& record);
  void accept_message(const Message& message);
  void enqueue(const Message& message);
  void run(const Message& message);
  void run_sequel();
  void unwound() noexcept;
  void began();
  void ended();
  void review_flags();

  Pe& pe_;
  Port& port_;
  std::span<const Handler* const> handlers_;
  Context context_;
  int priority_ = 0;  ///< Of the message that is running.
  bool watched_ = false;
  bool careful_sends_ = false;
  bool has_sequel_ = false;        ///< Chores or woken activities wait for the handler's end.
  bool detour_ = false;            ///< Arrivals may not run in place.
  bool shortcuts_closed_ = false;  ///< For arrivals.
  bool sending_shortcuts_closed_ = false;
  bool shortcuts_forbidden_ = false;
  bool interrupted_ = false;
  bool idle_ = false;  ///< As last traced. It is kept up only while messages are observed.
  bool pacing_ = false;
  bool halted_ = false;
  bool finished_ = false;
  int eager_sends_ = 0;
  int skipped_polls_ = 0;
  std::uint32_t busy_steps_ = 0;

  Activity* running_ = nullptr;
  Activity* activities_ = nullptr;
  Activity* first_ready_ = nullptr;
  Activity** last_ready_ = &first_ready_;
  std::vector<Activity*> throttled_;
  std::vector<int> pushed_back_on_;
  int pushes_back_ = 0;  ///< From other PEs. It may dip under 0, as their messages overtake.
  std::vector<Deferred*> chores_;
  std::vector<Deferred*> lazy_chores_;
  std::vector<Deferred*> idle_chores_;
  PriorityQueue queue_;
  Alarm::Agenda alarms_;
  Pacer pacer_;
  std::optional<Duration> bundles_opened_;
  std::optional<Random> chaos_;
  std::vector<Observer*> observers_;
  std::vector<Observer*> message_observers_;
  Actors* actors_ = nullptr;
  SeedQueue* seed_queue_ = nullptr;
};

}  // namespace amulet::detail
