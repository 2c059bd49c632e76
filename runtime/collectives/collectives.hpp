// A collection's two streams, and the order that its root gives to broadcasts and inserts.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "amulet/runtime/collectives/broadcasts.hpp"
#include "amulet/runtime/collectives/census.hpp"
#include "amulet/runtime/collectives/contributions.hpp"
#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/insertion.hpp"

namespace amulet::detail {

class Bookings;

class Collectives final : public Membership {
 public:
  /// A broadcast, or an insert from outside the collection.
  struct Request {
    enum class Kind : std::uint8_t { broadcast, destroy_collection, insert };
    static constexpr int kUnsubmitted = -1;

    Kind kind = Kind::broadcast;
    HandlerId handler = 0;  ///< The method or the constructor.
    int priority = 0;
    Reply reply{};
    std::vector<Key> keys{};
    int pe = Insertion::kAnyPe;
    int origin = kUnsubmitted;
    std::uint64_t serial = 0;  ///< Among its origin's requests.
    Route route{};
    Receipt receipt{};
    Ticket ticket{};

    /// How often `ticket` is to be redeemed.
    std::uint64_t tickets() const {
      if (kind == Kind::insert) return keys.size();
      return reply ? 2 : 1;
    }
  };

  /// `members` are those that it is created with.
  Collectives(Collection& collection, std::uint64_t members);
  ~Collectives() override;

  /// At the root: books members that no member has inserted.
  void expect(const CollectivePosition& position, std::uint64_t members);

  /// Each PE's requests take effect in order.
  void submit(Request request, OwnedBody arguments, Hold sender = {});
  void receive(Request request, OwnedBody arguments);
  /// A member's child starts at that member's next rounds, and is booked with its next payments.
  void insert_children(Object& parent, Request request, const Body& arguments);
  /// Tells whoever waits for `request` that its collection is gone. If nobody does, it throws
  /// to a caller who is still there, and else warns.
  static void refuse(const Request& request);

  /// This PE has heard of a broadcast of its own, or that the collection is being destroyed.
  void note_heard() {
    if (bookings_) review_bookings();
  }
  /// Called as the collection is about to be forgotten here.
  void refuse_waiting();

  /// At the root: has every PE forget a destroyed collection, once nothing of it is under way.
  void retire_if_done() {
    if (broadcasts.being_destroyed()) retire_destroyed();
  }

  Stream& stream(Stream::Kind kind) {
    return kind == Stream::Kind::broadcasts ? static_cast<Stream&>(broadcasts) : contributions;
  }

  void joined(const CollectivePosition& position) override;
  void left(const CollectivePosition& position) override;
  void resigned(const CollectivePosition& position, const Lineage& lineage,
                const Anchor& anchor) override;
  void catch_up(const Key& key) override { broadcasts.catch_up(key); }
  void prepare_report() override;
  void report(std::vector<std::string>& lines) override { contributions.report(lines); }

  const TreeLinks tree;
  Broadcasts broadcasts;
  Contributions contributions;
  const std::unique_ptr<Census> census;  ///< Null in a program with no tagged collective.

 private:
  friend Bookings;

  struct Origin {
    std::uint64_t next = 0;
    std::map<std::uint64_t, std::pair<Request, OwnedBody>> early;
  };

  Bookings& bookings();
  void review_bookings();
  /// At the root: books members inserted from outside, and returns where they start.
  CollectivePosition book(std::uint64_t members);
  void send_to_root(Request request, OwnedBody arguments, Hold sender);
  void retire_destroyed();
  void take(Request request, OwnedBody arguments);
  void insert(Request request, const CollectivePosition& position, std::uint32_t generation,
              const Body& arguments);

  Collection& collection_;
  std::unique_ptr<Bookings> bookings_;  ///< Null until an insert passes this PE.
  std::uint64_t submitted_ = 0;
  bool closed_ = false;
  bool retired_ = false;
  std::unordered_map<int, Origin> origins_;
};

inline Collectives& collectives_of(const Collection& collection) { return *collection.collectives; }

/// Null if the message must wait for its collection, or has outlived it.
inline Collectives* collectives_for(Pe& pe, const Message& message) {
  const Collection* collection = pe.collections->collection_for(message);
  return collection == nullptr ? nullptr : &collectives_of(*collection);
}

}  // namespace amulet::detail
