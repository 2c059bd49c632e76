// Times methods for the pacer and the observers, and reports what they throw.
#include "amulet/runtime/scheduler/dispatch.hpp"

#include <fmt/format.h>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {
namespace {

/// What a simulated PE is charged for running a method.
constexpr Duration kModelledMethod{50};

[[noreturn]] void reject_unknown_method(int from) {
  throw Error(fmt::format("a message from PE {} names no known method", from));
}

}  // namespace

[[gnu::always_inline]] inline void Scheduler::mark_busy() {
  if (std::exchange(idle_, false)) pe_.port.trace({Tracepoint::Kind::busy});
}

void Scheduler::invoke(Actor& actor, const Handler& method, const Message& message) {
  run_in_scope(pe_, message.ticket, [&] { invoke(actor, method, method.id, message.body); });
}

[[gnu::always_inline]] inline const Handler& Scheduler::run_handler(const Message& message) {
  if (message.handler >= handlers_.size()) reject_unknown_method(message.from);
  const Handler& handler = *handlers_[message.handler];
  if (handler.invoke != nullptr) {
    if (Actor* actor = residents.of(message.index).find(message.target, message.head)) {
      invoke(*actor, handler, message);
      return handler;
    }
  }
  if (handler.run == nullptr) reject_unknown_method(message.from);
  handler.run(pe_, message);
  return handler;
}

/// It does not throw, so that the control messages behind this one still run.
[[gnu::always_inline]] inline void Scheduler::accept_message(Message& message,
                                                             Source source) noexcept try {
  if (!message.control) {
    if (halted_) return;
    if (source == Source::arrival && (message.priority != 0 || queue_.chaos)) {
      return queue_.push(message);
    }
    outbox_.count_received();
  }
  if (!message_observers_.empty()) {
    mark_busy();
    for (Observer* observer : message_observers_) observer->received(message);
  }
  priority_ = message.priority;
  finish_message(run_handler(message), message.body.size());
} catch (...) {
  unwound();
}

void Scheduler::accept_kept(const Message& message, Source source) {
  Message copy = message;
  accept_message(copy, source);
}

void Scheduler::accept_inner(const Message& message) {
  InFlight(outbox_).pass_on();
  accept_kept(message, Source::arrival);
}

std::uint64_t Scheduler::run_inner(Bytes& records) {
  using record::kLong, record::kScoped;
  constexpr std::uint64_t kBatch = 128;
  const std::byte* in = records.data();
  const std::byte* const end = in + records.size();
  std::uint64_t count = 0;
  for (bool go_on = true; go_on && in != end;) {
    if (count % kBatch == 0) prefetch({in, end});
    const record::Unread next{in, record::word_at(in).load(std::memory_order_relaxed),
                              record::kTrusted, pe_.rank};
    if (record::handler_in(next.word) >= direct_handlers_) break;
    const auto as = [&]<std::uint64_t Flags>() __attribute__((always_inline)) {
      if (!next.is(Flags, 0) || ((Flags & kLong) != 0 && next.extension().priority != 0)) {
        return false;
      }
      return accept_as<Flags>(next, Source::level);
    };
    if (!as.operator()<0>() && !as.operator()<kLong>() && !as.operator()<kScoped>() &&
        !as.operator()<kLong | kScoped>()) {
      break;
    }
    in += record::padded(record::size_of(next.word));
    ++count;
    go_on = !preempted();
  }
  outbox_.count_sent(count);  // Each was counted as received.
  records = {in, end};
  return count;
}

/// It takes the record in pieces, so that its callers need not keep one in memory.
[[gnu::noinline]] void Scheduler::accept_unusual(const std::byte* in, std::size_t available,
                                                 int from, const std::vector<SharedBytes>* parts,
                                                 Source source) try {
  const std::uint64_t word = record::word_at(in).load(std::memory_order_relaxed);
  if (record::handler_in(word) == record::kTaken) return;
  Message message = record::Unread{in, word, available, from, parts}.read();
  accept_message(message, source);
} catch (...) {
  unwound();
}

void Scheduler::observe(Observer& observer, unsigned events) {
  const auto wants = [&](unsigned any) { return (events & any) != 0; };
  if (wants(Observer::kStarts)) start_observers_.push_back(&observer);
  if (wants(Observer::kEnds)) end_observers_.push_back(&observer);
  const bool is_simple =
      end_observers_.size() == 1 && start_observers_.empty() && modelled_clock_ == nullptr;
  sole_end_observer_ = is_simple ? end_observers_[0] : nullptr;
  if (wants(Observer::kStarts | Observer::kEnds)) pacer_.time_every_run();
  if (wants(Observer::kMessages | Observer::kCounts)) {
    message_observers_.push_back(&observer);
    outbox_.observe(observer);
  }
  if (wants(Observer::kMessages)) {
    outbox_.always_attend(Outbox::kMarking);
    direct_handlers_ = 0;
  }
  if (wants(Observer::kAddresses)) {
    address_observers_.push_back(&observer);
    outbox_.always_attend(Outbox::kAddressing);
  }
}

[[gnu::noinline]] void Scheduler::start_timing() {
  const HandlerId method = context_.method->id;
  if (pacer_.may_be_long(method)) outbox_.expect_long_method(pacer_.usual_sends(method));
  if (!start_observers_.empty()) mark_busy();
  for (Observer* observer : start_observers_) observer->began(context_);
  timing_ = true;
  sent_before_ = outbox_.traffic().sent;
  started_ = modelled_clock_ != nullptr ? modelled_clock_->count() : read_ticks();
}

[[gnu::noinline]] void Scheduler::end_timing() {
  timing_ = false;
  const Ticks now =
      modelled_clock_ != nullptr ? (*modelled_clock_ += kModelledMethod).count() : read_ticks();
  const Ticks time = std::max<Ticks>(now - started_, 0);
  const HandlerId method = context_.method->id;
  Ticks own_time = time;
  if (pacer_.may_be_long(method)) {
    // Time in the transport is not the method's, or early flushes would keep it looking long.
    const auto flushing = static_cast<double>(outbox_.end_long_method().count());
    if (flushing != 0) own_time -= static_cast<Ticks>(flushing * ticks_per_nanosecond());
  }
  if (pacer_.learn(method, own_time, outbox_.traffic().sent - sent_before_)) interrupt();
  for (Observer* observer : end_observers_) observer->ended(context_, started_, time);
}

/// With load timing or +stats every method comes here, so the usual case has the two above inline.
void Scheduler::invoke_timed(const Body& body, HandlerId id) {
  if (sole_end_observer_ == nullptr || pacer_.may_be_long(id)) [[unlikely]] {
    return invoke_timed_slowly(body);
  }
  pacer_.time_next_run(id);
  sent_before_ = outbox_.traffic().sent;
  started_ = read_ticks();
  context_.method->invoke(*context_.actor, body);
  const Ticks time = read_ticks() - started_;
  if (!pacer_.is_short(time)) [[unlikely]] {
    return end_timing();
  }
  sole_end_observer_->method_ended(context_, started_, time);
}

[[gnu::noinline]] void Scheduler::invoke_timed_slowly(const Body& body) {
  start_timing();
  context_.method->invoke(*context_.actor, body);
  end_timing();
}

void Scheduler::unwound() noexcept {
  fail(std::current_exception());
  // For an observer, every run is timed.
  if (context_.method != nullptr && (timing_ || !end_observers_.empty())) end_timing();
  activities.running = nullptr;
  context_ = {};
}

std::string Scheduler::name_of(const Context& context) const {
  return context.actor == nullptr ? "main" : actors->name_of(*context.actor);
}

void Scheduler::fail(const std::exception_ptr& error) noexcept {
  if (ScopeShare* scope = scopes_.present()) {
    return scope->fail(context_.method != nullptr ? explain_thrown(error) : explain(error));
  }
  std::string where;
  if (context_.actor != nullptr) {
    where = fmt::format(", {}, in {}", name_of(context_), context_.method->name());
  } else if (context_.method != nullptr) {
    where = fmt::format(", in {}", context_.method->name());
  }
  pe_.service<Shutdown>().request(
      1, fmt::format("error on PE {}{}: {}", pe_.rank, where, explain(error)));
}

}  // namespace amulet::detail
