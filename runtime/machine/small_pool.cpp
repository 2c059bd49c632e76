// Opens a thread's free lists on first use, and empties them when the thread ends.
#include "amulet/runtime/machine/small_pool.hpp"

#include <utility>

// Defined only under AddressSanitizer, which must see every block freed.
extern "C" __attribute__((weak)) void __asan_init();

namespace amulet::detail {
namespace {

constexpr std::size_t kBytesPerList = std::size_t{512} * 1024;

constinit thread_local bool lists_opened = false;

struct ListKeeper {
  ListKeeper() {
    for (std::size_t i = 0; i < SmallPool::kClasses; ++i) {
      small_pool.lists[i].room = kBytesPerList / SmallPool::size_of(i);
    }
  }
  ~ListKeeper() {
    for (SmallPool::List& list : small_pool.lists) {
      while (list.first != nullptr) ::operator delete(std::exchange(list.first, list.first->next));
      list.room = 0;
    }
  }
};

}  // namespace

void SmallPool::free_without_room(void* block) noexcept {
  ::operator delete(block);
  if (!std::exchange(lists_opened, true) && __asan_init == nullptr) {
    static thread_local const ListKeeper keeper;
  }
}

}  // namespace amulet::detail
