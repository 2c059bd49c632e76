// A PE's loop: it polls, and runs one message or coroutine at a time.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "amulet/runtime/machine/intake.hpp"
#include "amulet/runtime/machine/machine.hpp"
#include "amulet/runtime/messages/outbox.hpp"
#include "amulet/runtime/messages/residents.hpp"
#include "amulet/runtime/scheduler/alarm.hpp"
#include "amulet/runtime/scheduler/deferred.hpp"
#include "amulet/runtime/scheduler/pacer.hpp"
#include "amulet/runtime/tasks/activity.hpp"

namespace amulet::detail {

class Scopes;

/// What the scheduler needs of the layer that owns objects.
class Actors {
 public:
  virtual std::string name_of(const Actor& actor) const = 0;
  virtual void unpinned(Actor& actor) = 0;

 protected:
  ~Actors() = default;
};

/// Chares yet to be constructed. They run only after the messages of their priority, so that other
/// PEs have time to take them.
class SeedQueue {
 public:
  /// Runs one of priority `limit` or less. Returns whether there was one.
  virtual bool run_one(int limit) = 0;

 protected:
  ~SeedQueue() = default;
};

/// Waits that no message ends. It is polled once in each step.
class OutsideWaits {
 public:
  /// Returns whether any has ended.
  virtual bool poll() = 0;

 protected:
  ~OutsideWaits() = default;
};

/// Work that a process's PEs offer to those of them that are idle.
class SharedWork {
 public:
  bool is_offered() const { return offers_.load(std::memory_order_relaxed) != 0; }
  /// Does a little of it. Returns whether there was any to take.
  virtual bool help(Pe& pe) = 0;

 protected:
  ~SharedWork() = default;

  alignas(64) std::atomic<int> offers_{0};
};

class Scheduler final : public Worker {
 public:
  explicit Scheduler(Pe& pe);

  State step() override;
  Duration rest() override;
  Tick tick() override;

  /// These two are for messages that came inside another. The first treats one as any arrival.
  void accept_inner(const Message& message);
  /// Runs the methods of the leading `records` for as long as each is for a resident, has no
  /// priority, and nothing more urgent turns up. Returns how many ran, and leaves the rest.
  std::uint64_t run_inner(Bytes& records);
  /// Whether a handler that runs many messages should leave the rest to `continue_later`.
  bool preempted() const { return queue_.preempted.load(std::memory_order_relaxed); }

  /// Runs `method` on one object, with the body and in the scope of `message`.
  void invoke(Actor& actor, const Handler& method, const Message& message);

  /// Runs `work` between methods. Within a scope, an exception goes to that and does not come out.
  void guard(const auto& work) {
    if (outbox_.scope() == nullptr) return work();
    try {
      work();
    } catch (...) {
      unwound();
    }
  }

  /// Bracket any other code of the user's.
  [[gnu::always_inline]] void enter(Actor* actor, const Handler& method) {
    context_ = {actor, &method};
    if (!pacer_.runs_untimed(method.id)) start_timing();
  }
  [[gnu::always_inline]] void leave() {
    if (timing_) end_timing();
    context_ = {};
  }

  /// Whether a handler that runs many methods should stop, because the PE has not listened for a
  /// while. It then leaves the rest to `continue_later`.
  bool should_pause() const { return must_listen_.load(std::memory_order_relaxed); }
  /// Runs `rest` after any more urgent work, and before any other.
  void continue_later(std::function<void()> rest) {
    run_later(priority_, Turn::first, std::move(rest));
  }
  /// Runs `work` as it would a message.
  void run_later(int priority, Turn turn, std::function<void()> work);

  const Handler& handler(HandlerId id) const { return *handlers_[id]; }
  const Context& context() const { return context_; }
  /// Null unless a coroutine is running. To an observer, null unless one resumes.
  Activity* running() const { return activities.running; }
  /// Names the object whose constructor is running, once it has an address.
  void set_actor(Actor* actor) { context_.actor = actor; }
  /// Of the message or coroutine that is running.
  int priority() const { return priority_; }
  /// For work that no message carries: the priority that its coroutines will yield at.
  void set_priority(int priority) { priority_ = priority; }
  /// "Tile[3,5]", or "main".
  std::string name_of(const Context& context) const;

  /// Runs `work` as soon as the present handler returns.
  void soon(Deferred& work) {
    soon_.add(work);
    has_sequel_ = true;
  }
  /// Runs `work` when the PE is idle, or after a while if it never is.
  void eventually(Deferred& work) { eventually_.add(work); }
  /// Runs `work` when the PE is idle and has no throttled producer, and no sooner.
  void when_idle(Deferred& work) { when_idle_.add(work); }

  void set(Alarm& alarm, Duration deadline);
  void cancel(Alarm& alarm);
  bool has_alarms() const { return !alarms_.empty(); }

  /// Resumes `activity` as soon as the present handler returns.
  void make_ready(Activity& activity) {
    activities.push_ready(activity);
    has_sequel_ = true;
  }
  /// Resumes `activity` behind the messages that now wait at its priority.
  void requeue(Activity& activity);

  /// `events` is a set of Observer::Events.
  void observe(Observer& observer, unsigned events);
  /// Tells the observers that want to know who sends to whom.
  void note_addressed(std::uint64_t collection, std::span<const Key> keys, std::size_t bytes) {
    for (Observer* each : address_observers_) each->addressed(collection, keys, bytes);
  }
  /// Tells the observers that other PEs have worked this long for the running method.
  void note_helped(Ticks time) {
    for (Observer* each : end_observers_) each->helped(context_, time);
  }
  /// The rate of the times that observers are given.
  double ticks_per_nanosecond() const {
    return modelled_clock_ != nullptr ? 1 : detail::ticks_per_nanosecond();
  }

  /// Gives the error to the running code's scope, or else ends the job. It names this PE and
  /// whatever was running.
  void fail(const std::exception_ptr& error) noexcept;
  /// From now on only control messages run.
  void halt();
  bool halted() const { return halted_; }
  /// Makes `step` report that this PE is done, once.
  void finish() { finished_ = true; }
  /// Destroys the suspended frames and the unfinished loops, when the job has ended.
  void abandon_work() {
    activities.abandon();
    later_.clear();
  }

  ResidentsByAlias residents;
  ActivityList activities;
  Actors* actors = nullptr;
  SeedQueue* seeds = nullptr;
  OutsideWaits* outside = nullptr;  ///< Set only while there are any.
  /// The large argument that the running method borrows, so that passing it on needs no copy.
  SharedBytes lent;

 private:
  // The step, in scheduler.cpp: which work comes next.
  bool work();
  bool attend();
  void look_ahead(bool poll_transport);
  bool is_full() const { return queue_.received_bytes() > most_received_bytes_; }
  bool poll();
  bool run_own();
  bool run_levels(int limit);
  bool run_seeds();
  void run_sequel();
  bool ring_alarms();
  void interrupt();

  // One message, in dispatch.hpp and dispatch.cpp.
  enum class Source : bool { arrival, level };
  template <Source From>
  void accept(const record::Unread& record);
  template <Source From>
  void accept(const Message& message);
  template <std::uint64_t Flags>
  bool accept_as(const record::Unread& record, Source source);
  template <bool InAScope>
  bool run_on_resident(const record::Unread& record, Bytes key, std::size_t offset, int priority);
  void accept_unusual(const std::byte* in, std::size_t available, int from,
                      const std::vector<SharedBytes>* parts, Source source);
  void accept_kept(const Message& message, Source source);
  void accept_message(Message& message, Source source) noexcept;
  const Handler& run_handler(const Message& message);
  void finish_message(const Handler& handler, std::size_t body_bytes);

  void prefetch(Bytes records);
  void unwound() noexcept;
  [[gnu::always_inline]] void invoke(Actor& actor, const Handler& method, HandlerId id,
                                     const Body& body) {
    context_ = {&actor, &method};
    if (pacer_.runs_untimed(id)) [[likely]] {
      method.invoke(actor, body);
    } else {
      invoke_timed(body, id);
    }
    context_ = {};
  }
  void invoke_timed(const Body& body, HandlerId id);
  void invoke_timed_slowly(const Body& body);
  void start_timing();
  void end_timing();
  void mark_busy();

  Pe& pe_;
  Outbox& outbox_;
  Scopes& scopes_;
  RunQueue& queue_;
  Intake intake_;
  const std::span<const Handler* const> handlers_;
  Duration* const modelled_clock_;  ///< Null unless the job is simulated.
  SharedWork* const shared_work_;
  Pacer pacer_;

  Body direct_body_;  ///< For messages with no parts, so that only its bytes need be set.
  Context context_;
  int priority_ = 0;
  bool has_sequel_ = false;  ///< Deferred work or woken activities wait for the handler's end.
  /// Handlers with a lower id may run straight from their records. It is 0 when the job is ending,
  /// and when messages are shuffled or all observed.
  std::size_t direct_handlers_;
  bool halted_ = false;
  bool finished_ = false;
  bool idle_ = false;  ///< As last traced. It is kept up only while messages are observed.
  std::atomic<bool> must_listen_{false};  ///< A long method or a tick has come since the PE did.
  std::atomic<bool> ticked_{false};       ///< Only a tick has.

  // Between `start_timing` and `end_timing`.
  bool timing_ = false;
  Ticks started_ = 0;
  std::uint64_t sent_before_ = 0;

  const std::uint64_t most_received_bytes_;
  int skipped_polls_ = 0;
  std::uint32_t busy_steps_ = 0;

  DeferredList soon_;
  DeferredList eventually_;
  DeferredList when_idle_;
  Alarm::Agenda alarms_;
  std::map<std::uint64_t, std::function<void()>> later_;  ///< For `run_later`, by serial.

  Observer* sole_end_observer_ = nullptr;  ///< If it is all that timing a method is for.
  std::vector<Observer*> start_observers_;
  std::vector<Observer*> end_observers_;
  std::vector<Observer*> message_observers_;
  std::vector<Observer*> address_observers_;

  static void run_stored(Pe& pe, const Message& message);
};

}  // namespace amulet::detail
