// Routes an insert to its site, or founds one.
#include "amulet/runtime/objects/insertion.hpp"

#include <fmt/core.h>

#include <map>
#include <vector>

#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/delivery.hpp"
#include "amulet/runtime/scheduler/post.hpp"

namespace amulet::detail {
namespace {

/// At their home: a new bound array's first members that are still on the way to their partners.
/// Inserts of the same indices wait behind them, or one could take a first member's place.
struct FirstMembers final : Service {
  explicit FirstMembers(Pe& /*pe*/) {}

  std::map<std::pair<std::uint64_t, Key>, std::vector<Letter>> inserts_behind;
};

void first_member_made(Pe& pe, const Message& message, const Key& key) {
  const auto behind = pe.service<FirstMembers>().inserts_behind.extract({message.target, key});
  for (const Letter& letter : behind.mapped()) pe.scheduler.send(pe.rank, letter.message());
}

void fail(const Birth& birth, const std::string& error) {
  if (!birth.reply) throw Error(error);
  birth.reply.reject(error);
}

void build(Collection& collection, const Key& key, const Birth& birth, const Body& arguments) {
  try {
    Nursery(collection, key, birth.standing, &handler_with_id(birth.constructor))
        .construct_all(arguments);
  } catch (const Error& error) {
    return fail(birth, error.what());
  }
  if (birth.reply) {
    birth.reply.send({});
  } else {
    post<&first_member_made>(collection.pe, collection.locations->home_of(key),
                             {.target = collection.id}, key);
  }
  collection.membership->catch_up(key);
}

void found_site(Pe& pe, const Message& message, const Key& key, std::uint64_t stamp,
                const Birth& birth) {
  Collection* collection = pe.service<Collections>().collection_for(message);
  if (collection == nullptr) return;
  collection->locations->arrive(key, stamp);
  build(*collection, key, birth, message.body);
}

void insert(Pe& pe, const Message& message) {
  Collection* collection = pe.service<Collections>().collection_for(message);
  if (collection == nullptr) return;
  Locations& locations = *collection->locations;
  Routing routing = Routing::of(message);
  const Key& key = routing.key;
  const auto birth = unpack<Birth>(routing.rest);
  if (collection->find(key) != nullptr) {
    collection->membership->resigned(birth.standing);
    fail(birth, fmt::format("cannot insert {}: it exists", collection->name_of(key)));
  } else if (locations.site_is_here(key)) {
    locations.renew(key);
    build(*collection, key, birth, message.body);
  } else if (!locations.is_unclaimed(key)) {
    locations.redirect(message, std::move(routing));
  } else if (birth.pe == Birth::kAnyPe || birth.pe == pe.rank) {
    locations.arrive(key, 0);
    build(*collection, key, birth, message.body);
  } else {
    post<&found_site>(pe, birth.pe, message, key, locations.depart(key), birth);
  }
}

struct Insert {
  using Label = Insert;
  static constexpr Handler::Run run = &insert;
  static constexpr Method table{};
};

void insert_at_site(const Message& message, const Key& key, const Birth& birth) {
  const Address address{message.target, key, {.priority = message.priority}};
  MethodCall{address, handler_of<Insert>}.send(message.body, Head(birth).bytes());
}

void insert_by_way_of_home(Pe& pe, const Message& message, const Key& key, const Birth& birth) {
  if (pe.service<Collections>().collection_for(message) == nullptr) return;
  auto& inserts_behind = pe.service<FirstMembers>().inserts_behind;
  const auto behind = inserts_behind.find({message.target, key});
  if (behind == inserts_behind.end()) return insert_at_site(message, key, birth);
  behind->second.emplace_back(message);
}

}  // namespace

void send_insertion(Collection& collection, const Key& key, const Birth& birth, int priority,
                    const Body& arguments) {
  Pe& pe = collection.pe;
  const Message message{.target = collection.id, .priority = priority, .body = arguments};
  if (!birth.reply) {
    pe.service<FirstMembers>().inserts_behind.try_emplace({collection.id, key});
  } else if (collection.blueprint.bound_to != 0 && collection.shape) {
    const int home = collection.locations->home_of(key);
    return post<&insert_by_way_of_home>(pe, home, message, key, birth);
  }
  insert_at_site(message, key, birth);
}

}  // namespace amulet::detail
