// InOrder: numbered streams of messages from one object, or from main, to one index.
//
// A sender has a stream for each index, and a receiver keeps back what comes before its turn. Both
// states travel with their objects, and end with either by three notes. docs/protocols.md has the
// invariants. The layouts here are part of the checkpoint format.
#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <utility>

#include "amulet/runtime/messages/outbox.hpp"
#include "amulet/runtime/objects/delivery.hpp"

namespace amulet::detail {

/// One end of a stream: a collection and a key; or for main, 0 and its PE.
using Endpoint = std::pair<std::uint64_t, Key>;

/// The streams of one object, or of main.
struct Ordering {
  struct Outgoing {
    std::uint64_t stream = 0;
    std::uint64_t next = 0;
  };
  struct Early {
    OwnedMessage message;
    Charge charge;
  };
  struct Incoming {
    static constexpr std::uint64_t kOpen = UINT64_MAX;

    std::uint64_t next = 0;
    std::uint64_t end = kOpen;  ///< The number of its messages, once the sender has ended it.
    Endpoint sender;            ///< Known once `next` is above 0.
    std::map<std::uint64_t, Early> early;

    /// The early messages follow their object as any others do.
    void pup(auto& p) { p | next | end | sender; }
  };

  std::map<Endpoint, Outgoing> outgoing;
  std::map<std::uint64_t, Incoming> incoming;  ///< By stream.

  void pup(auto& p) { p | outgoing | incoming; }
};

/// Makes the object's, if it has none.
Ordering& ordering_of(Object& object);
/// That of the code on `pe` that belongs to no object.
Ordering& ordering_of_main(Pe& pe);

/// The handler of a numbered message.
const Handler& ordered_handler();
/// The body of such a message for `method`, as the running object's next to `address`.
OwnedBody number_in_order(Pe& pe, const Address& address, const Handler& method, const Body& body);
/// Runs or keeps a numbered message, or acts on a note.
void take_in_order(Pe& pe, Object& object, const Message& message);
/// The method that a message in any form will run, for reports.
const Handler& method_named_by(const Message& message);

/// The object is leaving this PE, by migration or `for_good`.
void part_with_streams(Pe& pe, const Object& object, bool for_good);

/// At their home: the notes for indices that have no object. The two that end a stream cancel, so
/// that nothing is left unless messages are.
class VacancyNotes {
 public:
  /// A collection, a stream and a count of its messages.
  using Subject = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>;

  static bool is_note(const Message& message);

  bool empty() const { return notes_.empty(); }
  const std::map<Key, std::map<Subject, OwnedMessage>>& notes() const { return notes_; }

  /// `note` is in the forwarded form.
  void keep(const Key& key, const Message& note);
  /// Sends those for `key` again, as an object has come.
  void release(Pe& pe, const Key& key);
  void drop(std::uint64_t collection);

 private:
  std::map<Key, std::map<Subject, OwnedMessage>> notes_;
};

}  // namespace amulet::detail
