// A coroutine of the runtime's own, which deadlock reports and checkpoints do not count as a frame.
#pragma once

#include <utility>
#include <vector>

#include "amulet/runtime/scheduler/pe.hpp"
#include "amulet/runtime/tasks/task.hpp"

namespace amulet::detail {

class RuntimeTask final : public TaskActivity<void> {
 public:
  /// Runs `task` until it first suspends. No method may be running. Traces give the task's time to
  /// `Owner`, and an exception from the task ends the job.
  template <class Owner>
  static void launch(Pe& pe, Task<> task) {
    pe.scheduler.enter(nullptr, handler_of<Entry<Owner>>);
    (new RuntimeTask)->run(std::move(task));
    pe.scheduler.leave();
  }

 private:
  template <class Owner>
  struct Entry {
    using Label = Owner;
    static constexpr HandlerKind kind = HandlerKind::runtime;
  };

  void deliver_result() override { take(); }
};

/// The live activities of the user's program on `pe`, oldest first.
inline std::vector<const Activity*> program_activities(const Pe& pe) {
  std::vector<const Activity*> all = pe.scheduler.activities.oldest_first();
  std::erase_if(all, [](const Activity* each) { return dynamic_cast<const RuntimeTask*>(each); });
  return all;
}

}  // namespace amulet::detail
