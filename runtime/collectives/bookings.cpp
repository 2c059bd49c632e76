// Passes counts of new members up the tree, and their positions down.
#include "amulet/runtime/collectives/bookings.hpp"

#include <algorithm>

#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {

Bookings::Bookings(Collection& collection)
    : collection_(collection), collectives_(collectives_of(collection)), pe_(collection.pe) {}

void Bookings::add(Request request, OwnedBody arguments, Hold sender) {
  Charge charge(pe_.outbox,
                sizeof(Waiting) + (request.keys.size() * sizeof(Key)) + arguments.view().size());
  // One insert_all may be larger than the limit, as it is sent a slice at a time.
  if (request.keys.size() > 1) pe_.outbox.excuse(charge.bytes());
  requests_.push_back(
      {std::move(request), std::move(arguments), std::move(sender), std::move(charge)});
  review();
}

void Bookings::run() {
  if (asked_) return;
  const Broadcasts& broadcasts = collectives_.broadcasts;
  for (; has_requests(); requests_.pop_front()) {
    Waiting& first = requests_.front();
    if (broadcasts.being_destroyed()) {
      Collectives::refuse(first.request);
    } else if (first.request.kind != Request::Kind::insert) {
      collectives_.send_to_root(std::move(first.request), std::move(first.arguments),
                                std::move(first.sender));
    } else {
      break;
    }
  }
  for (const Waiting& each : requests_) {
    if (each.request.kind != Request::Kind::insert || broadcasts.has_own_unheard()) break;
    next_.members += each.request.keys.size();
    next_.priority = std::min(next_.priority, each.request.priority);
    ++next_.own;
  }
  if (next_.members == 0) return;
  asked_ = std::exchange(next_, {});
  post<&book_members>(pe_, collectives_.tree.parent,
                      {.target = collection_.id, .priority = asked_->priority}, pe_.rank,
                      asked_->members);
}

void Bookings::book_members(Pe& pe, const Message& message, int child, std::uint64_t members) {
  Collectives* collectives = collectives_for(pe, message);
  if (collectives == nullptr) return;  // If it has been forgotten here, the child will forget it.
  if (collectives->tree.parent < 0) {
    const Answer answer =
        collectives->broadcasts.being_destroyed() ? Answer() : Answer(collectives->book(members));
    return post<&members_booked>(pe, child,
                                 {.target = message.target, .priority = message.priority}, answer);
  }
  Bookings& bookings = collectives->bookings();
  bookings.next_.members += members;
  bookings.next_.priority = std::min(bookings.next_.priority, message.priority);
  bookings.next_.children.push_back(child);
  bookings.review();
}

void Bookings::members_booked(Pe& pe, const Message& message, const Answer& answer) {
  Collectives* collectives = collectives_for(pe, message);
  invariant(collectives != nullptr || !answer, "a collection outlasts the members that it books");
  if (collectives != nullptr) collectives->bookings().settle(answer);
}

void Bookings::settle(const Answer& answer) {
  const Batch batch = *std::exchange(asked_, std::nullopt);
  post_each<&members_booked>(pe_, batch.children,
                             {.target = collection_.id, .priority = batch.priority}, answer);
  for (std::size_t left = batch.own; left != 0; --left, requests_.pop_front()) {
    Waiting& first = requests_.front();
    if (answer) {
      collectives_.insert(std::move(first.request), *answer, 0, first.arguments.view());
    } else {
      Collectives::refuse(first.request);
    }
  }
  review();
}

void Bookings::refuse_all() {
  for (const Waiting& each : std::exchange(requests_, {})) Collectives::refuse(each.request);
}

}  // namespace amulet::detail
