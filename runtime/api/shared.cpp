// A process's table of shared values.
#include "amulet/runtime/api/shared.hpp"

#include <mutex>

#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

void publish_shared(std::uint64_t id, const void* value) {
  Process& process = current_pe->process;
  const std::lock_guard lock(process.mutex);
  if (value == nullptr) {
    process.shared_values.erase(id);
  } else {
    process.shared_values[id] = value;
  }
}

const void* find_shared(std::uint64_t id) {
  Process& process = this_pe().process;
  const std::lock_guard lock(process.mutex);
  const auto found = process.shared_values.find(id);
  if (found != process.shared_values.end()) return found->second;
  throw Error(id == 0 ? "this Shared is empty: it did not come from share()"
                      : "this Shared has been destroyed");
}

}  // namespace amulet::detail
