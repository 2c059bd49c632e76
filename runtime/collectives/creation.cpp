// Sets a new collection up on every PE.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "amulet/runtime/collectives/collectives.hpp"
#include "amulet/runtime/collectives/requests.hpp"
#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

struct Order {
  CollectionSpec spec;
  bool populated = false;
  HandlerId constructor = 0;
  Ticket ticket{};  ///< To be redeemed on each PE.
};

std::uint64_t members_of(const Pe& pe, const Order& order) {
  if (order.spec.kind == CollectionKind::group) return pe.num_pes;
  if (order.spec.kind == CollectionKind::node_group) return pe.topology().num_processes();
  return order.populated ? order.spec.shape.count() : 0;
}

void build(Pe& pe, const Order& order, const Body& arguments) {
  const InScope in_scope(pe.scopes, order.ticket);
  const std::uint64_t members = members_of(pe, order);
  Collection& collection = pe.collections->add(order.spec);
  collection.membership = std::make_unique<Collectives>(collection, members);
  Locations& locations = *collection.locations;
  std::vector<std::uint64_t> keys = locations.placement->share_of(pe.rank, members);
  collection.expect(keys);
  if (order.spec.bound_to != 0) {
    // Where the partner has left home, the new element follows it.
    std::erase_if(keys, [&](std::uint64_t number) {
      const Key key(number);
      if (locations.is_unclaimed(key)) return false;
      const Insertion insertion{.position = {},
                                .reply = {},
                                .constructor = order.constructor,
                                .ticket = pe.outbox.issue()};
      send_insertion(collection, key, insertion, 0, arguments);
      return true;
    });
  }
  // Within a scope, the job goes on after a constructor has thrown.
  for (std::span<const std::uint64_t> rest = keys; !rest.empty();) {
    ObjectBuilder builder(collection, rest, &handler_with_id(order.constructor));
    pe.scheduler.guard([&] { builder.construct_all(arguments); });
    rest = rest.subspan(builder.started());
  }
}

/// Builds each PE's collections in the order it created them, so that an element's constructor
/// finds the groups that were created before its array.
class Creations final : public Service {
 public:
  explicit Creations(Pe& pe) : pe_(pe) {}

  void receive(Order order, const Body& arguments) {
    const std::uint64_t id = order.spec.id;
    queues_[creator_of(id)].orders.try_emplace(serial_of(id), std::move(order), arguments);
    advance(creator_of(id));
  }

  void advance(int creator);

 private:
  struct Queue {
    std::uint32_t built = 0;
    std::map<std::uint32_t, std::pair<Order, OwnedBody>> orders;
  };

  Pe& pe_;
  std::unordered_map<int, Queue> queues_;
};

void partner_created(Pe& pe, const Message& /*message*/, int creator) {
  pe.service<Creations>().advance(creator);
}

void Creations::advance(int creator) {
  auto& all = *pe_.collections;
  Queue& queue = queues_[creator];
  queue.built = std::max(queue.built, all.inherited());
  while (!queue.orders.empty() && queue.orders.begin()->first == queue.built + 1) {
    const std::uint64_t partner = queue.orders.begin()->second.first.spec.bound_to;
    if (partner != 0 && all.find(partner) == nullptr && !all.was_destroyed(partner)) {
      return all.when_known(partner, [this, creator](Collection* /*partner*/) {
        post<&partner_created>(pe_, pe_.rank, {}, creator);
      });
    }
    const auto next = queue.orders.extract(++queue.built);
    build(pe_, next.mapped().first, next.mapped().second.view());
    all.open(next.mapped().first.spec.id);
    all.requests.carry_out();
  }
}

void create(Pe& pe, const Message& message, Order order) {
  if (pe.rank != order.spec.root) {
    const TreeLinks tree = tree_links(pe.topology(), order.spec.root, pe.rank);
    post_each<&create>(pe, tree.children, message, order);
  }
  pe.service<Creations>().receive(std::move(order), message.body);
}

}  // namespace

std::uint64_t create_collection(CollectionSpec spec, const Handler* constructor,
                                const Body& arguments, int priority) {
  Pe& pe = this_pe();
  auto& all = *pe.collections;
  if (spec.bound_to != 0) all.expect_of_this_job(spec.bound_to);
  if (spec.class_key == 0) reject_late_handler();
  if (all.was_destroyed(spec.bound_to)) {
    throw Error("an array cannot be bound to one that has been destroyed");
  }
  // A map that cannot work throws here, at its caller.
  if (spec.map.kind != MapKind::automatic) {
    make_placement(spec.map, spec.shape, pe.num_pes);
  }
  spec.id = all.new_id();
  spec.root = pe.rank;
  Ticket ticket = pe.outbox.issue();
  if (ticket) pe.scopes.split(std::exchange(ticket, Scopes::widened(ticket)), pe.num_pes);
  const Order order{std::move(spec), constructor != nullptr,
                    constructor != nullptr ? constructor->id : HandlerId{}, ticket};
  std::vector<int> pes = tree_links(pe.topology(), pe.rank, pe.rank).children;
  pes.push_back(pe.rank);
  post_each<&create>(pe, pes, {.priority = priority, .body = arguments}, order);
  return order.spec.id;
}

}  // namespace amulet::detail
