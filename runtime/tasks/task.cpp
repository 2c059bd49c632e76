// Takes a chain of suspended tasks apart.
#include "amulet/runtime/tasks/task.hpp"

namespace amulet::detail {

void TaskFrame::leave_chain() noexcept {
  if (promise_->parent != nullptr) std::exchange(promise_->parent, nullptr)->child = nullptr;
  TaskPromiseBase* innermost = promise_;
  while (innermost->child != nullptr) innermost = innermost->child;
  while (innermost != promise_) {
    TaskPromiseBase* parent = std::exchange(innermost->parent, nullptr);
    parent->child = nullptr;
    std::exchange(innermost, parent)->owner->reset();
  }
}

void TaskFrame::reject_start() const {
  throw Error(promise_ == nullptr ? "this Task is empty: no coroutine made it, or it was moved from"
                                  : "a Task can be awaited only once");
}

}  // namespace amulet::detail
