// A PE's table of the futures that wait for a message.
#include "amulet/runtime/messages/reply.hpp"

#include <fmt/core.h>

#include <vector>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

/// A token is a slot and that slot's generation, so a late reply finds nothing.
class Replies final : public Service {
 public:
  explicit Replies(Pe& pe) : origin(pe.rank) {}

  std::uint64_t add(FutureBase& state) {
    if (free_.empty()) {
      free_.push_back(slots_.size());
      slots_.push_back({.state = {}, .token = free_.back()});
    }
    Slot& slot = slots_[free_.back()];
    free_.pop_back();
    slot.state = Ref(&state);
    slot.token += kGeneration;
    if (slot.token < kGeneration) slot.token += kGeneration;
    return slot.token;
  }

  Ref<FutureBase> find(std::uint64_t token) const {
    const std::size_t index = token % kGeneration;
    if (index < slots_.size() && slots_[index].token == token) return slots_[index].state;
    return {};
  }

  void remove(std::uint64_t token) {
    free_.push_back(token % kGeneration);
    slots_[free_.back()].state = {};
  }

  void close() override { slots_.clear(); }

  std::int64_t origin;  ///< The `pe` of this PE's replies.

 private:
  static constexpr std::uint64_t kGeneration = std::uint64_t{1} << 32;

  struct Slot {
    Ref<FutureBase> state;
    std::uint64_t token;
  };

  std::vector<Slot> slots_;
  std::vector<std::size_t> free_;
};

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

void complete(const Reply& address, const Body& body) {
  const Ref<FutureBase> state = awaited_by(address);
  state->accept(body, true);
  if (state->ready()) forget_reply(address);
}

void reply(Pe& pe, const Message& message) { complete({message.target, pe.rank}, message.body); }

Postbox postbox_of(const Reply& address) {
  return {static_cast<int>(address.pe), handler_of<Raw<&reply>>.id, address.token,
          std::min(this_pe().scheduler.priority(), 0)};
}

void reply_with_error(Pe& pe, const Message& message, const std::string& error) {
  const Reply address{message.target, pe.rank};
  const Ref<FutureBase> state = awaited_by(address);
  state->fail(std::make_exception_ptr(Error(error)));
  if (state->ready()) forget_reply(address);
}

void note_progress(Pe& pe, const Message& message, std::uint64_t answered, std::uint64_t expected) {
  const Ref<FutureBase> state = pe.service<Replies>().find(message.target);
  if (state) state->set_progress(answered, expected);
}

}  // namespace

std::byte* Reply::open(std::size_t size) const { return postbox_of(*this).open(size); }

bool Reply::prepare_to_send() const { return postbox_of(*this).prepare_to_send(); }

void Reply::send(const Body& body) const {
  if (pe >> 32 == this_pe().service<Replies>().origin >> 32) postbox_of(*this).send(body);
}

void Reply::deliver(const Body& body) const {
  if (pe == this_pe().service<Replies>().origin) return complete(*this, body);
  send(body);
}

void Reply::reject(const std::string& error) const {
  post<&reply_with_error>(this_pe(), static_cast<int>(pe), {.target = token}, error);
}

void Reply::report_progress(std::uint64_t answered, std::uint64_t expected) const {
  post<&note_progress>(this_pe(), static_cast<int>(pe), {.target = token}, answered, expected);
}

void set_restart_count(Pe& pe, std::uint32_t restarts) {
  pe.service<Replies>().origin = std::int64_t{restarts} << 32 | pe.rank;
}

Reply expect_reply(FutureBase& state) {
  auto& replies = this_pe().service<Replies>();
  return {replies.add(state), replies.origin};
}

Ref<FutureBase> awaited_by(const Reply& reply) {
  Ref<FutureBase> state = current_pe->service<Replies>().find(reply.token);
  if (!state) throw Error("a Promise's callback was called after the Promise had its value");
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
