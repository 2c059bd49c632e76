// Large arguments that travel, or are passed on, without a copy.
#include "amulet/runtime/messages/arguments.hpp"

#include <functional>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

void Run::detach(std::vector<SharedBytes>& parts, bool in_process) {
  if (bytes.size() < kInlineBytes / 2) return;
  const SharedBytes& lent = this_pe().scheduler.lent;
  const std::less_equal<> in_order;
  if (adopt != nullptr) {
    parts.push_back(adopt(movable));
  } else if (in_process && clone != nullptr) {
    parts.push_back(clone(bytes));
  } else if (in_order(lent.data(), bytes.data()) &&
             in_order(bytes.data() + bytes.size(), lent.data() + lent.size())) {
    parts.push_back(lent.slice(bytes.data() - lent.data(), bytes.size()));
  } else {
    return;
  }
  in_part = true;
}

void admit_operation() { this_pe().outbox.admit(); }

void begin_packing() noexcept { current_pe->outbox.begin_packing(); }

void end_packing() noexcept { current_pe->outbox.end_packing(); }

void abandon_message() noexcept { current_pe->outbox.abandon(); }

void give_away(OwnedBody body, const std::function<void(const Body&)>& send) {
  if (body.parts.empty()) return send(body.view());
  Port& port = this_pe().port;
  port.withhold();
  try {
    send(body.view());
  } catch (...) {
    port.send_withheld();
    throw;
  }
  body = {};
  port.send_withheld();
}

BodyReader::Found BodyReader::take_part(const Body& body, std::size_t which, bool last_use,
                                        bool borrowed) {
  if (which >= body.parts.size()) throw Error("a message lacks one of its large arguments");
  const SharedBytes& part = body.parts[which];
  Blob* owner = owner_of(part);
  if (borrowed) lend(part.bytes(), owner);
  const bool sole = last_use && owner->references.load(std::memory_order_acquire) == 1;
  return {part.bytes(), sole ? owner : nullptr};
}

void BodyReader::lend(Bytes bytes, Blob* owner) {
  if (bytes.size() >= kInlineBytes / 2) this_pe().scheduler.lent = keep_bytes(bytes, owner);
}

}  // namespace amulet::detail
