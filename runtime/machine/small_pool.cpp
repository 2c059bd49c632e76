// Opens a thread's free lists on first use, and empties them when the thread ends.
#include "amulet/runtime/machine/small_pool.hpp"

#include <algorithm>
#include <bit>
#include <utility>

// Defined only under AddressSanitizer, which must see every block freed.
extern "C" __attribute__((weak)) void __asan_init();

namespace amulet::detail {
namespace {

constexpr std::size_t kBytesPerList = std::size_t{512} * 1024;
/// Aligned memory is slow to allocate, so more of it is kept.
constexpr std::size_t kBytesPerFrameList = 4 * kBytesPerList;

constinit thread_local bool lists_opened = false;

/// A value with an alignment of A takes A bytes or more, and lies behind the frame's header.
std::align_val_t frame_alignment(std::size_t size_class) {
  constexpr std::size_t kPage = 4096;
  const std::size_t half = size_class * SmallPool::kFrameStep / 2;
  return std::align_val_t{std::clamp(std::bit_floor(half), SmallPool::kFrameStep, kPage)};
}

struct ListKeeper {
  ListKeeper() {
    for (std::size_t i = 0; i < SmallPool::kClasses; ++i) {
      small_pool.lists[i].room = kBytesPerList / SmallPool::size_of(i);
      if (i != 0) small_pool.frames[i].room = kBytesPerFrameList / (i * SmallPool::kFrameStep);
    }
  }
  ~ListKeeper() {
    for (std::size_t i = 0; i < SmallPool::kClasses; ++i) {
      SmallPool::List& blocks = small_pool.lists[i];
      SmallPool::List& frames = small_pool.frames[i];
      while (blocks.first != nullptr) ::operator delete(blocks.pop());
      while (frames.first != nullptr) ::operator delete(frames.pop(), frame_alignment(i));
      blocks.room = frames.room = 0;
    }
  }
};

void open_lists() {
  if (!std::exchange(lists_opened, true) && __asan_init == nullptr) {
    static thread_local const ListKeeper keeper;
  }
}

}  // namespace

void SmallPool::free_without_room(void* block) noexcept {
  ::operator delete(block);
  open_lists();
}

void* SmallPool::new_frame(std::size_t size_class) {
  return ::operator new(size_class * kFrameStep, frame_alignment(size_class));
}

void SmallPool::delete_frame(void* frame, std::size_t size_class) noexcept {
  ::operator delete(frame, frame_alignment(size_class));
  open_lists();
}

}  // namespace amulet::detail
