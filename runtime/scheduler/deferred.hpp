// Runtime work that must not run inside a method, and the lists in which it waits.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

namespace amulet::detail {

/// Asking twice before it runs asks once. It may be destroyed while it waits.
class Deferred {
 public:
  virtual void run() = 0;

 protected:
  ~Deferred() {
    if (list_ != nullptr) std::ranges::replace(*list_, this, nullptr);
  }

 private:
  friend class DeferredList;

  std::vector<Deferred*>* list_ = nullptr;
};

class DeferredList {
 public:
  bool empty() const { return waiting_.empty(); }

  [[gnu::always_inline]] void add(Deferred& work) {
    if (work.list_ != nullptr) return;
    work.list_ = &waiting_;
    waiting_.push_back(&work);
  }

  /// Runs them all, and those that they add. Returns whether there were any.
  bool run() {
    for (std::size_t i = 0; i < waiting_.size(); ++i) {
      if (Deferred* work = std::exchange(waiting_[i], nullptr)) {
        work->list_ = nullptr;
        work->run();
      }
    }
    const bool any = !waiting_.empty();
    waiting_.clear();
    return any;
  }

 private:
  std::vector<Deferred*> waiting_;
};

}  // namespace amulet::detail
