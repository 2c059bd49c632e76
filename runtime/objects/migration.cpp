// Packs a site, sends it, and sets it up again.
#include "amulet/runtime/objects/migration.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <vector>

#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/anchor.hpp"
#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

using Site = boost::container::small_vector<Object*, 4>;

Site site_at(const Locations& locations, const Key& key) {
  Site site;
  for (const Collection* member : locations.members) {
    if (Object* object = member->find(key)) site.push_back(object);
  }
  return site;
}

template <class Archive>
void carry_attachments(Archive& archive, const Object& object) {
  if (object.rare == nullptr) return;
  for (Attachment* each = object.rare->attachments; each != nullptr; each = each->next()) {
    each->carry(archive);
  }
}

int requested_move(const Object* object) {
  return object->rare != nullptr && !object->rare->advised ? object->rare->pending_move
                                                           : Extras::kStay;
}

/// What stands before an object's own bytes. Their size is here so that a pup that unpacks too much
/// or too little is found out, before anything else is misread.
struct Luggage {
  CollectivePosition position;
  double load = -1;  ///< From `set_load`, or negative.
  double measured = 0;
  std::uint64_t own_bytes = 0;
  // These two were asked for in before_migration.
  std::int32_t pending_move = Extras::kStay;
  std::uint8_t pending_destroy = 0;
  std::uint8_t migratable = 1;
  std::uint8_t has_ordering = 0;  ///< It follows the inboxes.
  std::uint8_t unused = 0;
  Lineage lineage;
  std::uint64_t own_class = 0;  ///< The id of its handler, or 0 for the collection's.
};
static_assert(is_flat<Luggage>, "it is packed as one copy");

Luggage luggage_of(Object& object) {
  Sizer own;
  class_of(object).measure(object, own);
  Luggage luggage{.position = object.position,
                  .own_bytes = own.size(),
                  .pending_move = requested_move(&object),
                  .pending_destroy = object.pending_destroy()};
  if (const Extras* extras = object.rare) {
    luggage.load = extras->settings.load.value_or(-1);
    luggage.measured = extras->settings.measured;
    luggage.migratable = extras->settings.migratable ? 1 : 0;
    luggage.has_ordering = extras->ordering ? 1 : 0;
    luggage.lineage = extras->lineage;
    luggage.own_class = extras->own_class != nullptr ? extras->own_class->id : 0;
  }
  return luggage;
}

/// What follows an object's own bytes.
template <class Archive>
void carry_extras(Archive& archive, Object& object, const Luggage& luggage) {
  carry_attachments(archive, object);
  if (luggage.has_ordering != 0) archive | ordering_of(object);
}

Object& unpack_object(Unpacker& unpacker, Collection& collection, const Key& key) {
  Luggage luggage;
  unpacker | luggage;
  ObjectBuilder builder(collection, key, luggage.position, nullptr);
  if (luggage.own_class != 0) builder.set_class(handler_with_id(luggage.own_class));
  builder.generation = luggage.lineage.generation;
  builder.type().blank(builder.next());
  builder.next();
  Object& object = *builder.constructed();
  if (object.position.contributions.next != luggage.position.contributions.next) {
    throw Error(fmt::format(
        "the default constructor of {} contributes, and it also runs whenever the object is "
        "unpacked; contribute from a constructor that takes an argument, or from a method",
        collection.name_of(key)));
  }
  if (luggage.load >= 0 || luggage.migratable == 0 || luggage.measured != 0 ||
      object.rare != nullptr) {
    object.extras().settings = {luggage.load >= 0 ? std::optional(luggage.load) : std::nullopt,
                                luggage.migratable != 0, luggage.measured};
  }
  if (luggage.lineage.children != 0) object.extras().lineage.children += luggage.lineage.children;
  Unpacker own({unpacker.borrow(luggage.own_bytes), luggage.own_bytes});
  try {
    builder.type().unpack(object, own);
  } catch (...) {
    throw Error(fmt::format("the pup of {} failed as it arrived: {}", collection.name_of(key),
                            explain(std::current_exception())));
  }
  if (own.remaining() != 0) {
    throw Error(fmt::format("the pup of {} unpacks less than it packs", collection.name_of(key)));
  }
  carry_extras(unpacker, object, luggage);
  if (luggage.pending_destroy != 0) request_destruction(object);
  if (luggage.pending_move >= 0) request_migration(object, luggage.pending_move);
  return object;
}

SharedBytes pack_site(const Site& site) {
  boost::container::small_vector<Luggage, 4> luggage;
  Sizer sizer;
  for (Object* object : site) {
    sizer | luggage.emplace_back(luggage_of(*object));
    sizer.raw(nullptr, luggage.back().own_bytes);
    carry_extras(sizer, *object, luggage.back());
  }
  SharedBytes packed = allocate_bytes(sizer.size());
  Packer packer(writable(packed), packed.size());
  for (std::size_t i = 0; i < site.size(); ++i) {
    const Collection& collection = collection_of(*site[i]);
    const std::size_t room = (packer | luggage[i]).remaining();
    class_of(*site[i]).pack(*site[i], packer);
    if (const std::size_t own = room - packer.remaining(); own != luggage[i].own_bytes) {
      throw Error(fmt::format("the pup of {} packs {} than it sizes",
                              collection.name_of(site[i]->key),
                              own < luggage[i].own_bytes ? "less" : "more"));
    }
    carry_extras(packer, *site[i], luggage[i]);
  }
  packer.expect_end();
  return packed;
}

void run_hook(Object& object, void (*hook)(Object&)) {
  if (hook == nullptr) return;
  Scheduler& scheduler = collection_of(object).pe.scheduler;
  scheduler.guard([&] {
    scheduler.enter(&object, class_entry_of(object));
    hook(object);
    scheduler.leave();
  });
}

void unpack_site(std::span<Collection* const> collections, const Key& key, std::uint64_t stamp,
                 const Message& message) {
  Collection& first = *collections.front();
  const InScope in_scope(first.pe.scopes, message.ticket);
  Unpacker unpacker(message.body.bytes);
  Site site;
  for (Collection* collection : collections)
    site.push_back(&unpack_object(unpacker, *collection, key));
  if (unpacker.remaining() != 0) {
    throw Error(fmt::format("the pup of a value in an inbox of {} unpacks less than it packs",
                            first.name_of(key)));
  }
  first.locations->arrive(key, stamp);
  for (Object* object : site) run_hook(*object, class_of(*object).after_migration);
}

/// The first collection is the message's target, and `others` are those bound to it.
void site_arrives(Pe& pe, const Message& message, const Key& key, std::uint64_t stamp,
                  const std::vector<std::uint64_t>& others, const Reply& landed) {
  auto& all = *pe.collections;
  boost::container::small_vector<Collection*, 4> collections{all.collection_for(message)};
  if (collections.front() == nullptr) return;
  for (const std::uint64_t id : others) {
    collections.push_back(all.find(id));
    if (collections.back() == nullptr) return all.park(id, message);
  }
  unpack_site({collections.data(), collections.size()}, key, stamp, message);
  for (const Collection* collection : collections) {
    if (collection->membership) collection->membership->catch_up(key);
  }
  if (landed) landed.send({});
}

void send_site(const Site& site, const Key& key, int to, const Reply& landed) {
  for (Object* object : site) {
    const Collection& collection = collection_of(*object);
    if (!class_of(*object).can_travel()) {
      throw Error(fmt::format("{} must migrate with the element it is bound to, but has no pup",
                              collection.name_of(key)));
    }
    run_hook(*object, class_of(*object).before_migration);
  }
  Collection& first = collection_of(*site.front());
  Pe& pe = first.pe;
  std::vector<std::uint64_t> others;
  for (std::size_t i = 1; i < site.size(); ++i) others.push_back(site[i]->identity().id);
  const SharedBytes packed = pack_site(site);
  std::vector<Anchor> held;
  for (Object* object : site) {
    if (object->rare != nullptr && object->rare->holds != 0) held.push_back(object->rare->anchor);
    collection_of(*object).discard(*object);
  }
  pe.port.trace({Tracepoint::Kind::migration, to, packed.size()});
  const auto send = [&pe, to, id = first.id, packed, key, stamp = first.locations->depart(key),
                     others = std::move(others), landed, ticket = pe.outbox.issue()] {
    post<&site_arrives>(
        pe, to, {.target = id, .body = {packed.bytes(), owner_of(packed)}, .ticket = ticket}, key,
        stamp, others, landed);
  };
  if (held.empty()) return send();
  // A hook has broadcast. Until that has its number, one from the new PE could overtake it.
  const auto waiting = std::make_shared<std::size_t>(held.size());
  for (const auto& anchor : held) {
    std::get_deleter<AnchorEnd>(anchor)->sequel = [&pe, waiting, send] {
      try {
        if (--*waiting == 0 && !pe.scheduler.halted()) send();
      } catch (...) {
        pe.scheduler.fail(std::current_exception());
      }
    };
  }
}

int advice_for(const Object* object) {
  return object->rare != nullptr && object->rare->advised ? object->rare->pending_move
                                                          : Extras::kStay;
}

bool is_fixed(const Object* object) {
  return !class_of(*object).can_travel() || object->pending_destroy() ||
         requested_move(object) != Extras::kStay ||
         (object->rare != nullptr && !object->rare->settings.migratable);
}

bool is_held(const Object* object) {
  return object->pins != 0 || (object->rare != nullptr && object->rare->holds != 0);
}

}  // namespace

[[gnu::noinline]] void carry_out_requests_at(Locations& locations, const Key& key) {
  Site site;
  for (Collection* member : locations.members) {
    Object* object = member->find(key);
    if (object == nullptr) continue;
    if (can_destroy(*object)) {
      member->destroy(*object);
    } else {
      site.push_back(object);
    }
  }
  int to = Extras::kStay;
  for (const Object* object : site) to = std::max(to, requested_move(object));
  const bool asked = to != Extras::kStay;
  if (!asked && std::ranges::none_of(site, is_fixed)) {
    for (const Object* object : site) to = std::max(to, advice_for(object));
  }
  if (std::ranges::any_of(site, is_held)) return;
  for (Object* object : site) {
    if (object->rare != nullptr) object->rare->pending_move = Extras::kStay;
  }
  if (to == Extras::kStay) return;
  // With nowhere else to go, +chaos still packs and unpacks.
  Pe& pe = collection_of(*site.front()).pe;
  if (to != pe.rank || (pe.num_pes == 1 && pe.queue.chaos && !asked)) send_site(site, key, to, {});
}

Mobility mobility_of(const Object& object) {
  const Collection& collection = collection_of(object);
  if (collection.spec.kind != CollectionKind::array) return Mobility::fixed;
  const Site site = site_at(*collection.locations, object.key);
  if (std::ranges::any_of(site, is_fixed)) return Mobility::fixed;
  return std::ranges::any_of(site, is_held) ? Mobility::busy : Mobility::free;
}

void move_now(Object& object, int pe, const Reply& landed) {
  const Key key = object.key;
  send_site(site_at(*collection_of(object).locations, key), key, pe, landed);
}

void advise_move(Object& object, int pe) {
  object.extras().pending_move = pe;
  object.rare->advised = true;
  object.rare->request_scope = 0;
  collection_of(object).all.requests.consider(object);
}

void withdraw_advice(Object& object) {
  if (advice_for(&object) != Extras::kStay) object.rare->pending_move = Extras::kStay;
}

void ForcedMigrations::ended(const Context& context, Ticks /*start*/, Ticks /*time*/) {
  constexpr std::uint32_t kOdds = 8;
  Random& random = *pe_.queue.chaos;
  if (context.actor == nullptr || !random.one_in(kOdds)) return;
  auto& object = static_cast<Object&>(*context.actor);
  if (mobility_of(object) != Mobility::fixed && advice_for(&object) == Extras::kStay) {
    advise_move(object, static_cast<int>(random.below(pe_.num_pes)));
  }
}

}  // namespace amulet::detail
