// The runtime's own messages: typed calls of a function on another PE.
#pragma once

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>

#include "amulet/pup/pup.hpp"
#include "amulet/runtime/messages/arguments.hpp"
#include "amulet/runtime/messages/handlers.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// A handler that reads its message itself.
template <Handler::Run Function>
struct Raw {
  using Label = Named<Function>;
  static constexpr Handler::Run run = Function;
  static constexpr HandlerKind kind = HandlerKind::runtime;
};

/// The same, for a message that statistics leave out.
template <Handler::Run Function>
struct Unlisted : Raw<Function> {
  static constexpr HandlerKind kind = HandlerKind::unlisted;
};

/// A destination for `emit`: a Raw handler, whose body is then packed in place. If the sender may
/// be within a scope, the handler must redeem the message's ticket.
struct Postbox {
  Opening open(std::size_t size) const {
    Outbox& outbox = this_pe().outbox;
    if (priority == 0 && outbox.attention() == 0) {
      const Message header{.handler = handler, .target = target};
      if (const Opening opening = outbox.try_open_short(pe, header, size)) return opening;
    }
    return outbox.open(pe, front(), size, Limit::waived);
  }
  bool prepare_to_send() const { return this_pe().shares_process_with(pe); }
  void send(const Body& body) const {
    Outbox& outbox = this_pe().outbox;
    Message message = front(body);
    message.ticket = outbox.issue();
    outbox.send(pe, message);
  }

  Message front(const Body& body = {}) const {
    return {.handler = handler, .target = target, .priority = priority, .body = body};
  }

  int pe;
  HandlerId handler;
  std::uint64_t target;
  int priority = 0;
};

/// Packed fields for a message's head, on the stack if they are few.
class Head {
 public:
  template <class... Fields>
  [[gnu::always_inline]] explicit Head(const Fields&... fields) {
    Sizer sizer;
    (void)(sizer | ... | fields);
    std::byte* out = small_.data();
    if (sizer.size() > small_.size()) {
      large_ = allocate_bytes(sizer.size());
      out = writable(large_);
    }
    Packer packer(out, sizer.size());
    (void)(packer | ... | fields);
    bytes_ = {out, sizer.size()};
  }
  Head(const Head&) = delete;
  Head& operator=(const Head&) = delete;

  Bytes bytes() const { return bytes_; }

 private:
  std::array<std::byte, 160> small_;
  SharedBytes large_;
  Bytes bytes_;
};

template <auto Function, class Signature = decltype(Function)>
struct Remote;

template <auto Function, class... Fields>
struct Remote<Function, void (*)(Pe&, const Message&, Fields...)> {
  using Label = Named<Function>;
  static constexpr HandlerKind kind = HandlerKind::runtime;

  /// Inside a generic lambda, g++ 13 would check again whether `Function` is private.
  static constexpr auto kFunction = Function;

  static void run(Pe& pe, const Message& message) {
    std::tuple<std::remove_cvref_t<Fields>...> fields;
    Unpacker unpacker(message.head);
    std::apply(
        [&](auto&... field) {
          (void)(unpacker | ... | field);
          kFunction(pe, message, std::move(field)...);
        },
        fields);
  }

  template <class Send>
  static void post(Message message, Send send, const std::remove_cvref_t<Fields>&... fields) {
    const Head head(fields...);
    message.handler = handler_of<Remote>.id;
    message.head = head.bytes();
    send(message);
  }
};

/// Calls `Function(pe, message, fields...)` on PE `to`. `message` may set all but handler and head.
template <auto Function, class... Fields>
void post(Pe& pe, int to, const Message& message, const Fields&... fields) {
  Remote<Function>::post(
      message, [&](const Message& whole) { pe.outbox.send(to, whole); }, fields...);
}

/// The same, to each of `pes`.
template <auto Function, class... Fields>
void post_each(Pe& pe, std::span<const int> pes, const Message& message, const Fields&... fields) {
  if (pes.empty()) return;
  Remote<Function>::post(
      message,
      [&](const Message& whole) {
        for (const int to : pes) pe.outbox.send(to, whole);
      },
      fields...);
}

/// A control message that passes whatever waits for `to`.
template <auto Function, class... Fields>
void post_at_once(Pe& pe, int to, const Fields&... fields) {
  Remote<Function>::post(
      {.control = true},
      [&](const Message& whole) {
        to == pe.rank ? pe.outbox.send(to, whole) : pe.port.send_at_once(to, whole);
      },
      fields...);
}

}  // namespace amulet::detail
