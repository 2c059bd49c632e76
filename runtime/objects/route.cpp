// The process's table of routes.
#include "amulet/runtime/objects/route.hpp"

#include <deque>
#include <mutex>
#include <unordered_map>

#include "amulet/runtime/objects/strategy_layer.hpp"

namespace amulet::detail {
namespace {

struct RouteTable {
  std::mutex mutex;
  std::deque<std::pair<RouteSpec, std::uint64_t>> stored;
  std::unordered_map<std::uint64_t, std::uint32_t> slots;
};

RouteTable& route_table() {
  static RouteTable table;
  return table;
}

const std::pair<RouteSpec, std::uint64_t>& stored_route(std::uint32_t slot) {
  const std::lock_guard lock(route_table().mutex);
  return route_table().stored[slot - 1];
}

}  // namespace

Route::Route(RouteSpec spec) {
  const std::uint64_t id = hash_bytes(pack(spec)) | 1;
  RouteTable& table = route_table();
  const std::lock_guard lock(table.mutex);
  const auto [known, added] = table.slots.try_emplace(id, table.stored.size() + 1);
  if (added) table.stored.emplace_back(std::move(spec), id);
  bits_ = 2 * known->second;
}

const RouteSpec& Route::spec() const { return stored_route(slot()).first; }

std::uint64_t Route::id() const { return stored_route(slot()).second; }

void Route::carry(Sizer& sizer, std::uint8_t flags) const {
  if ((flags & kHasStrategy) != 0) sizer | spec();
}

void Route::carry(Packer& packer, std::uint8_t flags) const {
  if ((flags & kHasStrategy) != 0) packer | spec();
}

void Route::carry(Unpacker& unpacker, std::uint8_t flags) {
  if (flags > (kHasStrategy | kInOrder)) {
    fail_unpack(unpacker.subject(), "the input is corrupt: a proxy has unknown flags");
  }
  if ((flags & kHasStrategy) != 0) {
    RouteSpec read;
    unpacker | read;
    *this = Route(std::move(read));
  }
  set_in_order((flags & kInOrder) != 0);
}

void end_round(Route route) {
  if (!route) throw Error("end_round needs a proxy that came from via");
  strategies_of(this_pe()).end_round(route);
}

}  // namespace amulet::detail
