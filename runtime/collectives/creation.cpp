// Sets a new collection up on every PE.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "amulet/runtime/collectives/collectives.hpp"
#include "amulet/runtime/collectives/requests.hpp"
#include "amulet/runtime/scheduler/post.hpp"

namespace amulet::detail {
namespace {

struct Order {
  Blueprint blueprint;
  bool populated = false;
  HandlerId constructor = 0;
};

std::uint64_t members_of(const Pe& pe, const Order& order) {
  if (order.blueprint.kind == CollectionKind::group) return pe.num_pes;
  if (order.blueprint.kind == CollectionKind::node_group) return pe.topology().num_processes();
  return order.populated ? order.blueprint.shape.count() : 0;
}

void build(Pe& pe, const Order& order, const Body& arguments) {
  auto& all = pe.service<Collections>();
  const std::uint64_t members = members_of(pe, order);
  Collection& collection = all.add(order.blueprint);
  collection.membership = std::make_unique<Collectives>(collection, members);
  Locations& locations = *collection.locations;
  std::vector<std::uint64_t> keys = locations.placement->share_of(pe.rank, members);
  collection.expect(keys);
  if (order.blueprint.bound_to != 0) {
    // Where the partner has left home, the new element follows it.
    std::erase_if(keys, [&](std::uint64_t number) {
      const Key key(number);
      if (locations.is_unclaimed(key)) return false;
      const Birth birth{.standing = {}, .reply = {}, .constructor = order.constructor};
      send_insertion(collection, key, birth, 0, arguments);
      return true;
    });
  }
  if (!keys.empty()) {
    Nursery(collection, keys, &handler_with_id(order.constructor)).construct_all(arguments);
  }
  all.open(collection.id);
}

/// Builds each PE's collections in the order it created them, so that an element's constructor
/// finds the groups that were created before its array.
class Creations final : public Service {
 public:
  explicit Creations(Pe& pe) : pe_(pe) {}

  void receive(Order order, const Body& arguments) {
    const std::uint64_t id = order.blueprint.id;
    queues_[creator_of(id)].orders.try_emplace(serial_of(id), std::move(order), arguments);
    advance(creator_of(id));
  }

  void advance(int creator);

 private:
  struct Queue {
    std::uint32_t built = 0;
    std::map<std::uint32_t, std::pair<Order, KeptBody>> orders;
  };

  Pe& pe_;
  std::unordered_map<int, Queue> queues_;
};

void partner_created(Pe& pe, const Message& /*message*/, int creator) {
  pe.service<Creations>().advance(creator);
}

void Creations::advance(int creator) {
  auto& all = pe_.service<Collections>();
  Queue& queue = queues_[creator];
  queue.built = std::max(queue.built, all.inherited());
  while (!queue.orders.empty() && queue.orders.begin()->first == queue.built + 1) {
    const std::uint64_t partner = queue.orders.begin()->second.first.blueprint.bound_to;
    if (partner != 0 && all.find(partner) == nullptr && !all.was_destroyed(partner)) {
      return all.when_known(partner, [this, creator](Collection* /*partner*/) {
        post<&partner_created>(pe_, pe_.rank, {}, creator);
      });
    }
    const auto next = queue.orders.extract(++queue.built);
    build(pe_, next.mapped().first, next.mapped().second.view());
    all.grant_wishes();
  }
}

void create(Pe& pe, const Message& message, Order order) {
  if (pe.rank != order.blueprint.root) {
    const TreeLinks tree = tree_links(pe.topology(), order.blueprint.root, pe.rank);
    post_each<&create>(pe, tree.children, message, order);
  }
  pe.service<Creations>().receive(std::move(order), message.body);
}

}  // namespace

std::uint64_t create_collection(Blueprint blueprint, const Handler* constructor,
                                const Body& arguments, int priority) {
  Pe& pe = this_pe();
  auto& all = pe.service<Collections>();
  if (all.was_destroyed(blueprint.bound_to)) {
    throw Error("an array cannot be bound to one that has been destroyed");
  }
  // A map that cannot work throws here, at its caller.
  if (blueprint.map.kind != MapKind::automatic) {
    make_placement(blueprint.map, blueprint.shape, pe.num_pes);
  }
  blueprint.id = all.new_id();
  blueprint.root = pe.rank;
  const Order order{std::move(blueprint), constructor != nullptr,
                    constructor != nullptr ? constructor->id : HandlerId{}};
  std::vector<int> pes = tree_links(pe.topology(), pe.rank, pe.rank).children;
  pes.push_back(pe.rank);
  post_each<&create>(pe, pes, {.priority = priority, .body = arguments}, order);
  return order.blueprint.id;
}

}  // namespace amulet::detail
