// The process's table of routes.
#include "amulet/runtime/objects/route.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "amulet/runtime/messages/handlers.hpp"

namespace amulet::detail {
namespace {

struct StoredRoute {
  RouteSpec spec;
  std::uint64_t id = 0;  ///< 0 while the slot is free.
  std::atomic<std::uint64_t> references{0};
};

/// Changing it takes the mutex. Whoever holds a Route may read its slot without.
struct RouteTable {
  /// Slots from 2^k on are in block k, so that none ever moves.
  StoredRoute& at(std::uint32_t slot) {
    return blocks[std::bit_width(slot) - 1][slot - std::bit_floor(slot)];
  }

  std::uint32_t take_slot() {
    if (!free_slots.empty()) {
      const std::uint32_t slot = free_slots.back();
      free_slots.pop_back();
      return slot;
    }
    const std::uint32_t slot = ++last_slot;
    if (std::has_single_bit(slot)) {
      blocks[std::bit_width(slot) - 1] = std::vector<StoredRoute>(slot);
    }
    return slot;
  }

  std::mutex mutex;
  std::array<std::vector<StoredRoute>, 32> blocks;
  std::uint32_t last_slot = 0;
  std::vector<std::uint32_t> free_slots;
  std::unordered_map<std::uint64_t, std::uint32_t> slots;  ///< By id.
};

/// Never destroyed, as a global proxy may end later.
RouteTable& route_table() {
  static auto* table = new RouteTable;
  return *table;
}

}  // namespace

Route::Route(RouteSpec spec) {
  const std::uint64_t id = hash_bytes(pack(spec)) | 1;
  RouteTable& table = route_table();
  const std::lock_guard lock(table.mutex);
  std::uint32_t& slot = table.slots[id];
  if (slot == 0) {
    slot = table.take_slot();
    table.at(slot).spec = std::move(spec);
    table.at(slot).id = id;
  }
  bits_ = 2 * slot;
  retain(bits_);
}

void Route::retain(std::uint32_t bits) noexcept {
  route_table().at(bits / 2).references.fetch_add(1, std::memory_order_relaxed);
}

void Route::release(std::uint32_t bits) noexcept {
  RouteTable& table = route_table();
  StoredRoute& stored = table.at(bits / 2);
  if (stored.references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  // Meanwhile another thread may have made the same route again, and even have released it.
  const std::lock_guard lock(table.mutex);
  if (stored.references.load(std::memory_order_acquire) != 0 || stored.id == 0) return;
  table.slots.erase(std::exchange(stored.id, 0));
  stored.spec = {};
  table.free_slots.push_back(bits / 2);
}

const RouteSpec& Route::spec() const { return route_table().at(slot()).spec; }

std::uint64_t Route::id() const { return route_table().at(slot()).id; }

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
  *this = Route();
  if ((flags & kHasStrategy) != 0) {
    RouteSpec read;
    unpacker | read;
    *this = Route(std::move(read));
  }
  set_in_order((flags & kInOrder) != 0);
}

}  // namespace amulet::detail
