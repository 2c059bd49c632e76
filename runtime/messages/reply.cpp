// A PE's table of the futures that wait for a message.
#include "amulet/runtime/messages/reply.hpp"

#include <fmt/core.h>

#include <vector>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

[[noreturn]] void reject_late_reply() {
  throw Error("a Promise's callback was called after the Promise had its value");
}

/// A token is a slot and that slot's generation, so a late reply finds nothing.
class Replies final : public Service {
 public:
  explicit Replies(Pe& pe) : origin(pe.rank) {}

  bool is_full() const { return first_free_ == kNone; }

  void add_slot() {
    first_free_ = slots_.size();
    slots_.push_back({nullptr, first_free_, kNone});
  }

  /// The table must not be full.
  [[gnu::always_inline]] std::uint64_t add(FutureBase& state) {
    Slot& slot = slots_[first_free_];
    first_free_ = slot.next_free;
    state.retain();
    slot.state = &state;
    slot.token += kGeneration;
    if (slot.token < kGeneration) slot.token += kGeneration;
    return slot.token;
  }

  [[gnu::always_inline]] FutureBase* find(std::uint64_t token) const {
    const std::size_t index = token % kGeneration;
    return index < slots_.size() && slots_[index].token == token ? slots_[index].state : nullptr;
  }

  [[gnu::always_inline]] void remove(std::uint64_t token) {
    Slot& slot = slots_[token % kGeneration];
    invariant(slot.token == token && slot.state != nullptr, "a reply is forgotten once");
    slot.next_free = std::exchange(first_free_, token % kGeneration);
    std::exchange(slot.state, nullptr)->release();
  }

  /// Calls `complete` with the state behind a token, and lets go of that if it is then ready.
  [[gnu::always_inline]] void answer(std::uint64_t token, const auto& complete) {
    FutureBase* state = find(token);
    if (state == nullptr) reject_late_reply();
    complete(*state);
    if (state->ready()) remove(token);
  }

  ~Replies() override { Replies::close(); }
  void close() override {
    first_free_ = kNone;
    for (const Slot& slot : std::exchange(slots_, {})) {
      if (slot.state != nullptr) slot.state->release();
    }
  }

  std::int64_t origin;  ///< The `pe` of this PE's replies.
  bool restarting = false;

 private:
  static constexpr std::uint64_t kGeneration = std::uint64_t{1} << 32;

  static constexpr std::size_t kNone = SIZE_MAX;

  struct alignas(32) Slot {
    FutureBase* state;  ///< It holds a reference.
    std::uint64_t token;
    std::size_t next_free;
  };

  std::vector<Slot> slots_;
  std::size_t first_free_ = kNone;
};

[[gnu::noinline]] Reply expect_reply_in_new_slot(FutureBase& state) {
  this_pe().service<Replies>().add_slot();
  return expect_reply(state);
}

class Countdown final : public FutureState<void> {
 public:
  Countdown(const char* verb, std::uint64_t count) : FutureState(verb) { set_progress(0, count); }

  void accept(const Body& /*body*/, bool /*last_use*/) override {
    if (++answered_ < expected_) return;
    first_error_ ? FutureState::fail(first_error_) : set();
  }
  void fail(std::exception_ptr error) override {
    if (!first_error_) first_error_ = std::move(error);
    accept({}, false);
  }

 private:
  std::exception_ptr first_error_;
};

void reply(Pe& pe, const Message& message) {
  pe.service<Replies>().answer(message.target,
                               [&](FutureBase& state) { state.accept(message.body, true); });
}

Postbox postbox_of(const Reply& address) {
  return {static_cast<int>(address.pe), handler_of<Raw<&reply>>.id, address.token,
          std::min(this_pe().scheduler.priority(), 0)};
}

void reply_with_error(Pe& pe, const Message& message, const std::string& error) {
  pe.service<Replies>().answer(message.target, [&](FutureBase& state) {
    state.fail(std::make_exception_ptr(Error(error)));
  });
}

void note_progress(Pe& pe, const Message& message, std::uint64_t answered, std::uint64_t expected) {
  FutureBase* state = pe.service<Replies>().find(message.target);
  if (state != nullptr) state->set_progress(answered, expected);
}

}  // namespace

Opening Reply::open(std::size_t size) const { return postbox_of(*this).open(size); }

bool Reply::prepare_to_send() const { return postbox_of(*this).prepare_to_send(); }

void Reply::send(const Body& body) const {
  const auto& replies = this_pe().service<Replies>();
  if (pe >> 32 == replies.origin >> 32) return postbox_of(*this).send(body);
  if (!replies.restarting) throw Error("this Callback belongs to a Promise of an earlier job");
}

void Reply::deliver(const Body& body) const {
  auto& replies = this_pe().service<Replies>();
  if (pe != replies.origin) return send(body);
  replies.answer(token, [&](FutureBase& state) { state.accept(body, true); });
}

bool Reply::deliver_if_next(const Body& body) const {
  const RunQueue& queue = current_pe->outbox.queue;
  auto* replies = current_pe->find_service<Replies>();
  if (replies == nullptr || pe != replies->origin || !queue.empty()) return false;
  replies->answer(token, [&](FutureBase& state) { state.accept(body, true); });
  return true;
}

void Reply::reject(const std::string& error) const {
  post<&reply_with_error>(this_pe(), static_cast<int>(pe), {.target = token}, error);
}

void Reply::report_progress(std::uint64_t answered, std::uint64_t expected) const {
  post<&note_progress>(this_pe(), static_cast<int>(pe), {.target = token}, answered, expected);
}

void begin_run(Pe& pe, std::uint32_t number, bool restarting) {
  auto& replies = pe.service<Replies>();
  replies.origin = std::int64_t{number} << 32 | pe.rank;
  replies.restarting = restarting;
}

std::uint32_t run_number(Pe& pe) { return pe.service<Replies>().origin >> 32; }

Reply expect_reply(FutureBase& state) {
  auto* replies = current_pe == nullptr ? nullptr : current_pe->find_service<Replies>();
  if (replies == nullptr || replies->is_full()) [[unlikely]] {
    return expect_reply_in_new_slot(state);
  }
  return {replies->add(state), replies->origin};
}

Ref<FutureBase> awaited_by(const Reply& reply) {
  Ref state(current_pe->service<Replies>().find(reply.token));
  if (!state) reject_late_reply();
  return state;
}

void forget_reply(const Reply& reply) { current_pe->service<Replies>().remove(reply.token); }

Expectation<void> expect_many(const char* verb, std::uint64_t count) {
  auto* state = new Countdown(verb, count);
  Future<void> future(state);
  if (count != 0) return {std::move(future), expect_reply(*state)};
  state->set();
  return {std::move(future), {}};
}

std::string explain_thrown() {
  const Pe& pe = this_pe();
  const Context& context = pe.scheduler.context();
  return fmt::format("{} on PE {} threw in {}: {}", pe.scheduler.name_of(context), pe.rank,
                     context.method->name(), explain(std::current_exception()));
}

}  // namespace amulet::detail
