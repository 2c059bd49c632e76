// Keeps in a checkpoint the ordered streams whose sender is main.
#include "amulet/runtime/checkpoint/saved_layer.hpp"
#include "amulet/runtime/objects/ordering.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {
namespace {

std::vector<std::byte> save_streams_of_main(Pe& pe) {
  const Ordering& ordering = ordering_of_main(pe);
  return ordering.outgoing.empty() ? std::vector<std::byte>() : pack(ordering);
}

void resume_streams_of_main(Pe& pe, int /*old_pe*/, Bytes saved) {
  ordering_of_main(pe).outgoing.merge(unpack<Ordering>(saved).outgoing);
}

[[maybe_unused]] const bool saves_streams_of_main = register_saved_layer(
    {.name = "ordered streams", .save = &save_streams_of_main, .resume = &resume_streams_of_main});

}  // namespace
}  // namespace amulet::detail
