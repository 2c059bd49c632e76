// The table of the shared values that this process holds.
#include "amulet/runtime/api/shared.hpp"

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

struct SharedTable {
  /// By id, and then by process: a simulation has several.
  using Live = std::map<std::pair<std::uint64_t, const Process*>, SharedSlot*>;

  std::mutex mutex;
  std::deque<SharedSlot> slots;
  std::vector<SharedSlot*> unused;
  Live live;
};

SharedTable& shared_table() {
  static SharedTable& table = *new SharedTable;  // A global's destructor may read a handle.
  return table;
}

}  // namespace

SharedSlot& publish_shared(std::uint64_t id, const void* value) {
  SharedTable& table = shared_table();
  const std::scoped_lock lock(table.mutex);
  if (table.unused.empty()) table.unused.push_back(&table.slots.emplace_back());
  SharedSlot& slot = *table.unused.back();
  table.unused.pop_back();
  slot.value = value;
  slot.id.store(id, std::memory_order_release);
  table.live[{id, &current_pe->process}] = &slot;
  return slot;
}

void withdraw_shared(SharedSlot& slot) {
  SharedTable& table = shared_table();
  const std::scoped_lock lock(table.mutex);
  table.live.erase({slot.id.exchange(0), &current_pe->process});
  table.unused.push_back(&slot);
}

const SharedSlot& find_shared(std::uint64_t id) {
  if (id == 0) throw Error("this Shared is empty: it did not come from share()");
  const Process* process = current_pe == nullptr ? nullptr : &current_pe->process;
  SharedTable& table = shared_table();
  const std::scoped_lock lock(table.mutex);
  const auto found = table.live.lower_bound({id, process});
  if (found != table.live.end() && found->first.first == id &&
      (process == nullptr || found->first.second == process)) {
    return *found->second;
  }
  if (current_pe != nullptr && current_pe->collections->is_of_earlier_job(id)) {
    throw Error("this Shared belongs to an earlier job");
  }
  throw Error("this Shared has been destroyed");
}

}  // namespace amulet::detail
