// Gives classes, maps and operations names that no build or internal template decides.
#include "amulet/runtime/checkpoint/translation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <utility>

#include "amulet/runtime/collectives/collectives.hpp"
#include "amulet/runtime/objects/inbox.hpp"

namespace amulet::detail {
namespace {

struct RoleWords {
  std::string_view entry;  ///< The template whose instances have the role. It is never stored.
  std::string_view noun;
};
constexpr std::array<RoleWords, 3> kRoles{{{"amulet::detail::ClassEntry<", "class"},
                                           {"amulet::detail::UserMap<", "map and index type"},
                                           {"amulet::detail::FoldEntry<", "operation and type"}}};

constexpr std::array<std::pair<MapKind, std::string_view>, 7> kMapNames{{
    {MapKind::automatic, "default"},
    {MapKind::block, "block"},
    {MapKind::round_robin, "round_robin"},
    {MapKind::hash, "hash"},
    {MapKind::curve, "curve"},
    {MapKind::one_pe, "one_pe"},
    {MapKind::user, "user"},
}};

/// By stored::Collection::Kind.
constexpr std::array kCollectionKinds{CollectionKind::array, CollectionKind::group,
                                      CollectionKind::node_group, CollectionKind::chares};

using NamedHandlers = std::multimap<std::string, const Handler*>;

std::array<NamedHandlers, kRoles.size()> name_handlers() {
  std::array<NamedHandlers, kRoles.size()> named;
  for (const Handler* handler : all_handlers()) {
    const std::string identity = demangle(handler->identity->name());
    for (std::size_t role = 0; role < kRoles.size(); ++role) {
      if (identity.starts_with(kRoles[role].entry)) {
        named[role].emplace(stored_name(*handler), handler);
      }
    }
  }
  return named;
}

SharedBytes copy_of(const stored::Octets& octets) {
  if (octets.empty()) return {};
  SharedBytes copy = allocate_bytes(octets.size());
  std::ranges::copy(octets, writable(copy));
  return copy;
}

}  // namespace

/// The arguments of its template, with the runtime's own types called as users know them.
std::string stored_name(const Handler& handler) {
  const auto name_of = [](const auto& operation) { return demangle(typeid(operation).name()); };
  static const std::vector<std::pair<std::string, std::string_view>> spellings{
      {name_of(op::sum), "op::sum"},
      {name_of(op::product), "op::product"},
      {name_of(op::min), "op::min"},
      {name_of(op::max), "op::max"},
      {name_of(op::logical_and), "op::logical_and"},
      {name_of(op::logical_or), "op::logical_or"},
      {name_of(op::bit_and), "op::bit_and"},
      {name_of(op::bit_or), "op::bit_or"},
      {name_of(op::bit_xor), "op::bit_xor"},
      {name_of(op::concat), "op::concat"},
      {name_of(op::exact_sum), "op::exact_sum"},
      {"amulet::detail::SharedCopy<", "amulet::Shared<"},
      {"[abi:cxx11]", ""}};
  std::string name = demangle(handler.identity->name());
  name.pop_back();
  name.erase(0, name.find('<') + 1);
  for (const auto& [internal, spelling] : spellings) {
    for (auto at = name.find(internal); at != std::string::npos; at = name.find(internal, at)) {
      name.replace(at, internal.size(), spelling);
    }
  }
  return name;
}

const Handler& handler_named(Role role, const std::string& name) {
  static const auto all = name_handlers();
  const NamedHandlers& named = all[static_cast<std::size_t>(role)];
  const std::string_view noun = kRoles[static_cast<std::size_t>(role)].noun;
  if (named.count(name) == 1) return *named.find(name)->second;
  if (named.contains(name)) {
    throw Error(fmt::format("this program has more than one {} called {}; rename one", noun, name));
  }
  throw Error(fmt::format(
      "it needs the {} {}, which this program does not use; is it another program's?", noun, name));
}

stored::Collection to_stored(const Collection& collection) {
  const Blueprint& blueprint = collection.blueprint;
  const auto name_for = [](Role role, std::uint64_t key) {
    std::string name = stored_name(handler_with_key(key));
    handler_named(role, name);  // Better to fail now than at the restart.
    return name;
  };
  stored::Collection record;
  record.kind = std::ranges::find(kCollectionKinds, blueprint.kind) - kCollectionKinds.begin();
  record.class_name = name_for(Role::object_class, blueprint.class_key);
  if (blueprint.shape) record.extents = blueprint.shape.extents();
  for (const auto& [kind, name] : kMapNames) {
    if (kind == blueprint.map.kind) record.map = name;
  }
  record.map_pe = blueprint.map.pe;
  if (blueprint.map.kind == MapKind::user) {
    record.map_name = name_for(Role::map, blueprint.map.user_key);
  }
  record.map_value = blueprint.map.value;
  record.family = collection.locations->id;
  record.root = blueprint.root;
  if (collection.membership) {
    record.first_round = collectives_of(collection).contributions.settled();
    record.destroyed = collectives_of(collection).broadcasts.doomed();
  }
  return record;
}

Blueprint blueprint_of(std::uint64_t id, const stored::Collection& collection, int num_pes) {
  Blueprint blueprint{.id = id,
                      .class_key = handler_named(Role::object_class, collection.class_name).key,
                      .kind = kCollectionKinds.at(collection.kind),
                      .shape = collection.extents.empty() ? Shape() : Shape(collection.extents),
                      .root = static_cast<int>(collection.root % num_pes)};
  for (const auto& [kind, name] : kMapNames) {
    if (name == collection.map) blueprint.map.kind = kind;
  }
  blueprint.map.pe = static_cast<int>(collection.map_pe);
  if (blueprint.map.kind == MapKind::user) {
    blueprint.map.user_key = handler_named(Role::map, collection.map_name).key;
  }
  blueprint.map.value = collection.map_value;
  if (blueprint.kind == CollectionKind::chares && id != (blueprint.class_key | kChareBit)) {
    throw Error(fmt::format("the chare class {} has moved into or out of an anonymous namespace",
                            collection.class_name));
  }
  return blueprint;
}

void set_key(stored::Entry& entry, const Key& key) {
  entry.key = key.is_number() ? key.number() : stored::Entry::kPackedKey;
  if (!key.is_number()) entry.packed_key.assign(key.bytes().begin(), key.bytes().end());
}

Key key_in(const stored::Entry& entry) {
  return entry.key == stored::Entry::kPackedKey ? Key(Bytes(entry.packed_key)) : Key(entry.key);
}

stored::Arguments to_stored(const Body& body) {
  stored::Arguments arguments{{body.bytes.begin(), body.bytes.end()}, {}};
  for (const SharedBytes& part : body.parts) {
    arguments.parts.emplace_back(part.bytes().begin(), part.bytes().end());
  }
  return arguments;
}

KeptBody body_of(const stored::Arguments& arguments) {
  KeptBody body;
  body.bytes = copy_of(arguments.bytes);
  for (const stored::Octets& part : arguments.parts) body.parts.push_back(copy_of(part));
  return body;
}

std::vector<Attachment*> inboxes_of(const Object& object) {
  std::vector<Attachment*> inboxes;
  if (object.rare == nullptr) return inboxes;
  for (Attachment* each = object.rare->attachments; each != nullptr; each = each->next()) {
    if (dynamic_cast<Mailroom*>(each) != nullptr) inboxes.push_back(each);
  }
  std::ranges::reverse(inboxes);
  return inboxes;
}

}  // namespace amulet::detail
