// A round's message to one object, with its receipt, for as long as it takes to find the object.
#pragma once

#include <string>

#include "amulet/runtime/collectives/fanout.hpp"
#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/strategy_layer.hpp"

namespace amulet::detail {

struct InRound {
  struct Fields {
    Receipt receipt;
    HandlerId method = 0;
  };

  /// The caller of a restored call is gone. This lasts until the method has ended.
  struct Unawaited final : Answers {
    Unawaited() { running = 1; }
    void frames_ended() override { delete this; }
    void add_failure(std::string /*error*/) override {}
  };

  /// A section's message takes this form only when it comes out of a checkpoint.
  static bool is_for_section(const Handler& method) { return method.kind == HandlerKind::fanout; }

  static void deliver(Pe& pe, const Message& message) {
    Bytes packed;
    Object* object = locate(pe, message, packed);
    if (object == nullptr) return;
    const auto fields = unpack<Fields>(packed);
    const Handler& method = handler_with_id(fields.method);
    if (is_for_section(method)) {
      auto* answers = new Unawaited();
      Payload(method, OwnedBody(message.body)).run(pe, *object, answers, true, message.ticket);
      answers->end_frame();
    } else {
      run_on(pe, *object, method, message);
    }
    redeem(pe, fields.receipt, 1);
  }
  static void bounce(const Message& message, const std::string& /*reason*/) {
    const auto fields = unpack<Fields>(Forwarding::of(message).rest);
    if (!is_for_section(handler_with_id(fields.method))) {
      Message inner = message;
      inner.handler = fields.method;
      inner.ticket = {};  // The caller has redeemed it.
      this_pe().collections->return_to_sender(inner);
    }
    redeem(this_pe(), fields.receipt, 1);
  }

  using Label = InRound;
  static constexpr HandlerKind kind = HandlerKind::wrapper;
  static constexpr Handler::Run run = &deliver;
  static constexpr Method table{.bounce = &bounce};
};

}  // namespace amulet::detail
