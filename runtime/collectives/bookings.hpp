// Books the elements that a PE inserts from outside their array, in one count with other PEs'.
//
// The root must count a new member before it exists, and tell it where in the two streams it
// starts. A PE asks its parent for all that it and its children have to book, and asks again only
// once it has the answer. So the root hears from its children alone, and the elements go straight
// to their homes. The PE's requests keep their order: an insert waits until the PE's earlier
// broadcasts have their numbers, and a later broadcast waits for the insert's booking.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "amulet/runtime/collectives/collectives.hpp"

namespace amulet::detail {

class Bookings final : Deferred {
 public:
  using Request = Collectives::Request;

  explicit Bookings(Collection& collection);

  bool has_requests() const { return !requests_.empty(); }
  /// Takes a request of this PE's, which is not the root.
  void add(Request request, OwnedBody arguments, Hold sender);
  /// Whatever the first request waits for may have happened.
  void review() { pe_.scheduler.soon(*this); }
  /// The collection is about to be forgotten here.
  void refuse_all();

 private:
  /// Nothing if the collection is being destroyed.
  using Answer = std::optional<CollectivePosition>;

  struct Waiting {
    Request request;
    OwnedBody arguments;
    Hold sender;
    Charge charge;
  };

  /// One question to the parent.
  struct Batch {
    std::uint64_t members = 0;
    int priority = INT32_MAX;
    std::vector<int> children;
    std::size_t own = 0;  ///< How many of the first requests.
  };

  void run() override;
  void settle(const Answer& answer);

  static void book_members(Pe& pe, const Message& message, int child, std::uint64_t members);
  static void members_booked(Pe& pe, const Message& message, const Answer& answer);

  Collection& collection_;
  Collectives& collectives_;
  Pe& pe_;
  std::list<Waiting> requests_;
  std::optional<Batch> asked_;
  Batch next_;  ///< What children have asked since.
};

}  // namespace amulet::detail
