// Keeps the process's record of ids, and brings it into a job.
#include "amulet/runtime/api/used_ids.hpp"

#include <algorithm>
#include <mutex>

#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

constinit std::mutex used_ids_mutex;
constinit UsedIds used_ids;

}  // namespace

UsedIds UsedIds::agree(Machine& machine) {
  std::unique_lock lock(used_ids_mutex);
  UsedIds all = used_ids;
  lock.unlock();
  for (const auto& theirs : machine.gather(pack(all))) all.merge(unpack<UsedIds>(theirs));
  return unpack<UsedIds>(machine.broadcast(pack(all)));
}

void UsedIds::note(Pe& pe) {
  const Collections& all = *pe.collections;
  const UsedIds own{pe.replies.run() + 1, all.created(), all.spawned * pe.num_pes};
  const std::scoped_lock lock(used_ids_mutex);
  used_ids.merge(own);
}

void UsedIds::apply_to(Pe& pe) const {
  pe.replies.begin_run(runs, false);
  pe.collections->inherit(collections, chares, false);
}

void UsedIds::merge(const UsedIds& other) {
  runs = std::max(runs, other.runs);
  collections = std::max(collections, other.collections);
  chares = std::max(chares, other.chares);
}

}  // namespace amulet::detail
