// Keeps half-ended rounds in a checkpoint. A quiet job's strategies hold nothing else.
#include "amulet/comlib/internal/rounds.hpp"
#include "amulet/runtime/checkpoint/saved_layer.hpp"

namespace amulet::detail {
namespace {

using SavedRounds = std::vector<std::pair<Route, std::vector<Key>>>;

std::vector<std::byte> save_rounds(Pe& pe) {
  SavedRounds saved;
  for (const auto& [id, instance] : Exchange::of(pe).instances) {
    if (!instance->rounds) continue;
    std::vector<Key> ends = instance->rounds->unclosed_ends();
    if (!ends.empty()) saved.emplace_back(instance->route, std::move(ends));
  }
  return saved.empty() ? std::vector<std::byte>() : pack(saved);
}

void resume_rounds(Pe& pe, int /*old_pe*/, Bytes saved) {
  for (const auto& [route, ends] : unpack<SavedRounds>(saved)) {
    Exchange::of(pe).instance_of(route).rounds->resume(ends);
  }
}

const bool rounds_are_saved = register_saved_layer({"rounds", &save_rounds, &resume_rounds});

}  // namespace
}  // namespace amulet::detail
