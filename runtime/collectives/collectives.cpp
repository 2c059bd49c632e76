// Carries requests to the root, and keeps the streams told of who is here.
#include "amulet/runtime/collectives/collectives.hpp"

#include <fmt/core.h>

#include "amulet/runtime/scheduler/post.hpp"

namespace amulet::detail {
namespace {

void request_to_root(Pe& pe, const Message& message, Collectives::Request request) {
  if (Collectives* collectives = collectives_for(pe, message)) {
    collectives->receive(std::move(request), KeptBody(message.body));
  } else if (pe.service<Collections>().was_destroyed(message.target)) {
    Collectives::refuse(request);
  }
}

/// It follows the root's last allreduce result, which a departed member's future may still await.
void retire(Pe& pe, const Message& message, std::uint64_t results) {
  Collectives& collectives = *collectives_for(pe, message);
  if (collectives.contributions.hold_behind(results, message)) return;
  post_each<&retire>(pe, collectives.tree.children, {.target = message.target}, results);
  pe.service<Collections>().remove(message.target);
}

}  // namespace

Collectives::Collectives(Collection& collection, std::uint64_t members)
    : tree(tree_links(collection.pe.topology(), collection.blueprint.root, collection.pe.rank)),
      broadcasts(collection, tree),
      contributions(collection, tree),
      collection_(collection) {
  if (tree.parent >= 0) return;
  broadcasts.expect(0, members);
  contributions.expect(0, members);
}

void Collectives::submit(Request request, KeptBody arguments, Hold sender) {
  Pe& pe = collection_.pe;
  request.origin = pe.rank;
  if (broadcasts.doomed()) return refuse(request);
  if (request.kind != Request::Kind::insert) {
    broadcasts.note_own(std::move(sender), arguments.view().size(), request.receipt);
  }
  if (tree.parent < 0) return take(request, std::move(arguments));
  request.serial = submitted_++;
  post<&request_to_root>(
      pe, collection_.blueprint.root,
      {.target = collection_.id, .priority = request.priority, .body = arguments.view()}, request);
}

void Collectives::receive(Request request, KeptBody arguments) {
  Origin& origin = origins_[request.origin];
  if (request.serial != origin.next && !broadcasts.doomed()) {
    const std::uint64_t serial = request.serial;
    origin.early.try_emplace(serial, std::move(request), std::move(arguments));
    return;
  }
  take(request, std::move(arguments));
  while (auto next = origin.early.extract(++origin.next)) {
    take(next.mapped().first, std::move(next.mapped().second));
  }
}

void Collectives::take(const Request& request, KeptBody arguments) {
  if (broadcasts.doomed()) return refuse(request);
  if (request.kind == Request::Kind::insert) {
    const Standing standing{{.next = broadcasts.numbered()}, {.next = contributions.settled()}};
    broadcasts.expect(standing.broadcasts.next, request.keys.size());
    contributions.expect(standing.contributions.next, request.keys.size());
    return insert(request, standing, arguments.view());
  }
  const bool dooms = request.kind == Request::Kind::doom;
  broadcasts.number({.origin = request.origin, .method = request.handler, .dooms = dooms},
                    request.priority, std::move(arguments), request.reply, request.route);
  if (!dooms) return;
  for (auto& [pe, origin] : origins_) {
    for (const auto& [serial, early] : std::exchange(origin.early, {})) refuse(early.first);
  }
}

void Collectives::insert_children(Object& parent, const Request& request, const Body& arguments) {
  if (broadcasts.doomed()) return refuse(request);
  const auto child_of = [&](Cursor& cursor) {
    cursor.births += request.keys.size();
    return Cursor{.next = cursor.next, .generation = cursor.generation + 1};
  };
  Standing& own = parent.standing;
  const std::uint64_t births = std::max(own.broadcasts.births, own.contributions.births);
  if (births + request.keys.size() > UINT32_MAX) {
    throw Error("one member can insert at most 2^32 - 1 elements between two of its rounds");
  }
  insert(request, {child_of(own.broadcasts), child_of(own.contributions)}, arguments);
}

void Collectives::insert(const Request& request, const Standing& standing, const Body& arguments) {
  const Birth birth{standing, request.reply, request.pe, request.handler};
  for (const Key& key : request.keys) {
    send_insertion(collection_, key, birth, request.priority, arguments);
  }
}

void Collectives::retire_doomed() {
  if (retired_ || !broadcasts.all_done() || !contributions.all_done()) return;
  retired_ = true;
  post<&retire>(collection_.pe, collection_.pe.rank, {.target = collection_.id},
                contributions.results());
}

void Collectives::refuse(const Request& request) {
  const std::string error = fmt::format("{} cannot run: its array or group has been destroyed",
                                        handler_with_id(request.handler).name());
  if (!request.reply) throw Error(error);
  for (std::size_t i = 0; i < std::max<std::size_t>(request.keys.size(), 1); ++i) {
    request.reply.reject(error);
  }
}

void Collectives::joined(const Standing& standing) {
  broadcasts.join(standing.broadcasts.next);
  contributions.join(standing.contributions.next);
}

void Collectives::left(const Standing& standing) {
  broadcasts.leave(standing.broadcasts.next);
  contributions.leave(standing.contributions.next);
}

void Collectives::resigned(const Standing& standing) {
  broadcasts.resign(standing.broadcasts);
  contributions.resign(standing.contributions);
}

void Collectives::prepare_report() {
  broadcasts.leak();
  contributions.spread_word();
}

}  // namespace amulet::detail
