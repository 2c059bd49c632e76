// Routes an insert to its site, or founds one.
#include "amulet/runtime/objects/insertion.hpp"

#include <fmt/core.h>

#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/delivery.hpp"
#include "amulet/runtime/scheduler/post.hpp"

namespace amulet::detail {
namespace {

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
  if (birth.reply) birth.reply.send({});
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

}  // namespace

void send_insertion(Collection& collection, const Key& key, const Birth& birth, int priority,
                    const Body& arguments) {
  const Address address{collection.id, key, {.priority = priority}};
  MethodCall{address, handler_of<Insert>}.send(arguments, Head(birth).bytes());
}

}  // namespace amulet::detail
