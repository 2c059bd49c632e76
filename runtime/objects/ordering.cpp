// Numbers ordered messages, runs them in turn, and ends their streams.
#include "amulet/runtime/objects/ordering.hpp"

#include <algorithm>

#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

/// Starts the body of a numbered message or of a note. It is padded to kBodyAlignment.
struct StreamHead {
  enum Verb : std::uint8_t {
    message = 0,
    large_message = 1,  ///< Its own bytes are the last part.
    end = 2,            ///< To the receiver: the sender has ended the stream, at `number`.
    resume = 3,         ///< To the next receiver: the last one has run those before `number`.
    stop = 4,           ///< To the sender: likewise, so end the stream unless more were sent.
  };
  /// In a `stop`: end it whatever was sent, as the receiver's array is gone.
  static constexpr std::uint64_t kAnyNumber = UINT64_MAX;

  std::uint8_t verb = message;
  std::uint64_t stream = 0;
  std::uint64_t number = 0;
  std::uint64_t method_key = 0;
  Endpoint peer{};  ///< The other end, in a stream's first message, a `resume` and a `stop`.

  void pup(auto& p) { p | verb | stream | number | method_key | peer; }
};

/// A message's head, and the body of the method's own message.
std::pair<StreamHead, Body> open_stream_body(const Body& body) {
  StreamHead head;
  Unpacker unpacker(body.bytes);
  unpacker | head;
  unpacker.borrow(padding_at(body.bytes.size() - unpacker.remaining(), kBodyAlignment));
  if (head.verb != StreamHead::large_message) {
    return {head, {body.bytes.last(unpacker.remaining()), body.owner, body.parts}};
  }
  const SharedBytes& own = body.parts.back();
  return {head, {own.bytes(), owner_of(own), body.parts.first(body.parts.size() - 1)}};
}

OwnedBody make_stream_body(StreamHead head, const Body& own) {
  OwnedBody whole;
  whole.parts.assign(own.parts.begin(), own.parts.end());
  Bytes rest = own.bytes;
  if (rest.size() > kInlineBytes) {
    head.verb = StreamHead::large_message;
    whole.parts.push_back(keep_bytes(std::exchange(rest, {}), own.owner));
  }
  const std::size_t front = record::padded(packed_size(head));
  whole.bytes = allocate_bytes(front + rest.size());
  std::byte* out = writable(whole.bytes);
  std::fill_n(out + front - kBodyAlignment, kBodyAlignment, std::byte{});
  Packer(out, front) | head;
  std::ranges::copy(rest, out + front);
  return whole;
}

struct MainOrdering final : Service {
  explicit MainOrdering(Pe& pe)
      : last_stream(hash_bytes(pack(std::pair(pe.rank, pe.replies.run())))) {}

  Ordering ordering;
  /// Each PE of each run counts on from a random place, so no two streams have one id.
  std::uint64_t last_stream;
};

Endpoint endpoint_of(const Object& object) { return {object.identity().id, object.key}; }

void send_note(Pe& pe, const Endpoint& to, const StreamHead& note);

void stop_stream(Pe& pe, Ordering& ordering, const StreamHead& note) {
  const auto found = ordering.outgoing.find(note.peer);
  if (found == ordering.outgoing.end() || found->second.stream != note.stream) return;
  if (note.number != StreamHead::kAnyNumber) {
    if (found->second.next != note.number) return;
    send_note(pe, note.peer, {StreamHead::end, note.stream, note.number});
  }
  ordering.outgoing.erase(found);
}

void stop_stream_of_main(Pe& pe, const Message& /*message*/, const StreamHead& note) {
  stop_stream(pe, ordering_of_main(pe), note);
}

/// Has a message that an object kept back find that object's index again.
void send_early_again(Pe& pe, const Object& object, Message message) {
  const Head head(Forwarding{.key = object.key});
  message.index = 0;
  message.target = object.identity().id;
  message.head = head.bytes();
  pe.outbox.send(pe.rank, message);
}

/// `message` as the method's own.
void run_numbered(Pe& pe, Object& object, const StreamHead& head, Message message) {
  const Handler& method = handler_with_key(head.method_key);
  OwnedBody renewed;
  if (method.kind == HandlerKind::call &&
      BodyReader(message.body, false).read<Reply>().pe >> 32 != pe.replies.run()) {
    // It has come out of a checkpoint, and its caller is gone.
    renewed = OwnedBody({message.body.bytes, nullptr, message.body.parts});
    Packer(writable(renewed.bytes), sizeof(Reply)) | expect<void>("call", &method).reply;
    message.body = renewed.view();
  }
  pe.scheduler.invoke(object, method, message);
}

}  // namespace

struct OrderedMessage {
  static void bounce(const Message& message, const std::string& /*reason*/) {
    Pe& pe = this_pe();
    const auto [head, own] = open_stream_body(message.body);
    if (head.number == 0) {
      Forwarding address = Forwarding::of(message);
      send_note(pe, head.peer,
                {StreamHead::stop, head.stream, StreamHead::kAnyNumber, 0,
                 Endpoint(address.collection, std::move(address.key))});
    }
    pe.collections->return_to_sender(
        {.handler = handler_with_key(head.method_key).id, .body = own});
  }

  using Label = OrderedMessage;
  static constexpr bool is_runtimes = true;
  static constexpr HandlerKind kind = HandlerKind::send;
  static constexpr Handler::Run run = &deliver;
  static constexpr Method table{.bounce = &bounce};
};

struct OrderNote {
  static void bounce(const Message& /*message*/, const std::string& /*reason*/) {}

  using Label = OrderNote;
  static constexpr bool is_runtimes = true;
  static constexpr HandlerKind kind = HandlerKind::send;
  static constexpr Handler::Run run = &deliver;
  static constexpr Method table{.bounce = &bounce};
};

namespace {

void send_note(Pe& pe, const Endpoint& to, const StreamHead& note) {
  if (to.first == 0) {
    // After a restart on fewer PEs, that PE may be gone.
    return post<&stop_stream_of_main>(pe, static_cast<int>(to.second.number() % pe.num_pes), {},
                                      note);
  }
  const Address address{to.first, to.second, {}};
  MethodCall{address, handler_of<OrderNote>}.send_wrapped(make_stream_body(note, {}).view(), {},
                                                          {});
}

}  // namespace

void OrderingDeleter::operator()(Ordering* ordering) const noexcept { delete ordering; }

Ordering& ordering_of(Object& object) {
  auto& ordering = object.extras().ordering;
  if (!ordering) ordering.reset(new Ordering);
  return *ordering;
}

Ordering& ordering_of_main(Pe& pe) { return pe.service<MainOrdering>().ordering; }

const Handler& ordered_handler() { return handler_of<OrderedMessage>; }

OwnedBody number_in_order(Pe& pe, const Address& address, const Handler& method, const Body& body) {
  if (method.id == 0) reject_late_handler();
  Object* sender = running_object(pe);
  Ordering& ordering = sender != nullptr ? ordering_of(*sender) : ordering_of_main(pe);
  Ordering::Outgoing& out = ordering.outgoing[{address.collection, address.key}];
  StreamHead head{.number = out.next++, .method_key = method.key};
  if (head.number == 0) {
    out.stream = ++pe.service<MainOrdering>().last_stream;
    head.peer = sender != nullptr ? endpoint_of(*sender) : Endpoint(0, Key(pe.rank));
  }
  head.stream = out.stream;
  return make_stream_body(std::move(head), body);
}

void take_in_order(Pe& pe, Object& object, const Message& message) {
  const auto [head, own] = open_stream_body(message.body);
  Ordering& ordering = ordering_of(object);
  if (head.verb == StreamHead::stop) return stop_stream(pe, ordering, head);
  Ordering::Incoming& in = ordering.incoming[head.stream];
  const bool is_message = head.verb <= StreamHead::large_message;
  if (is_message && head.number != in.next) {
    invariant(head.number > in.next, "an ordered message comes once");
    OwnedMessage kept(message);
    Charge charge(pe.outbox, kept.footprint(), WaitsFor::program);
    in.early.emplace(head.number, Ordering::Early{std::move(kept), std::move(charge)});
    return;
  }
  if (head.verb == StreamHead::end) {
    in.end = head.number;
  } else {
    if (in.next == 0) in.sender = head.peer;
    in.next = head.number + (is_message ? 1 : 0);
  }
  // The next gets a turn of its own, as this one may have its object move or end.
  if (const auto next = in.early.extract(in.next)) {
    send_early_again(pe, object, next.mapped().message.message());
  }
  if (in.next == in.end) ordering.incoming.erase(head.stream);
  if (is_message) run_numbered(pe, object, head, {.body = own, .ticket = message.ticket});
}

const Handler& method_named_by(const Message& message) {
  if (message.handler != ordered_handler().id) return handler_with_id(message.handler);
  return handler_with_key(open_stream_body(message.body).first.method_key);
}

void part_with_streams(Pe& pe, const Object& object, bool for_good) {
  const Ordering& ordering = *object.rare->ordering;
  const Endpoint self = endpoint_of(object);
  for (const auto& [stream, in] : ordering.incoming) {
    for (const auto& [number, early] : in.early) {
      send_early_again(pe, object, early.message.message());
    }
    if (!for_good) continue;
    if (in.next != 0) send_note(pe, self, {StreamHead::resume, stream, in.next, 0, in.sender});
    if (in.end != Ordering::Incoming::kOpen) {
      send_note(pe, self, {StreamHead::end, stream, in.end});
    } else if (in.next != 0) {
      send_note(pe, in.sender, {StreamHead::stop, stream, in.next, 0, self});
    }
  }
  if (!for_good) return;
  for (const auto& [receiver, out] : ordering.outgoing) {
    send_note(pe, receiver, {StreamHead::end, out.stream, out.next});
  }
}

bool VacancyNotes::is_note(const Message& message) {
  return message.handler == handler_of<OrderNote>.id;
}

void VacancyNotes::keep(const Key& key, const Message& note) {
  const StreamHead head = open_stream_body(note.body).first;
  if (head.verb == StreamHead::stop) return;
  auto& for_key = notes_[key];
  const auto [kept, is_first] = for_key.try_emplace({note.target, head.stream, head.number}, note);
  if (!is_first) for_key.erase(kept);
  if (for_key.empty()) notes_.erase(key);
}

void VacancyNotes::release(Pe& pe, const Key& key) {
  const auto for_key = notes_.extract(key);
  if (!for_key) return;
  for (const auto& [subject, note] : for_key.mapped()) pe.outbox.send(pe.rank, note.message());
}

void VacancyNotes::drop(std::uint64_t collection) {
  for (auto each = notes_.begin(); each != notes_.end();) {
    std::erase_if(each->second,
                  [&](const auto& note) { return note.second.message().target == collection; });
    each = each->second.empty() ? notes_.erase(each) : std::next(each);
  }
}

}  // namespace amulet::detail
