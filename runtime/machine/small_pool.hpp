// Per-thread free lists for small blocks: coroutine frames, futures, objects and inbox entries.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>

namespace amulet::detail {

/// Every block comes from `operator new`, so any thread may free it, at any time.
struct SmallPool {
  static constexpr std::size_t kStep = 16;
  static constexpr std::size_t kFrameStep = 64;
  static constexpr std::size_t kClasses = 64;

  struct List {
    struct Block {
      Block* next;
    };

    /// The list must not be empty.
    void* pop() {
      ++room;
      return std::exchange(first, first->next);
    }
    /// The list must have room.
    void push(void* block) {
      --room;
      first = ::new (block) Block{first};
    }

    Block* first = nullptr;
    std::uint32_t room = 0;  ///< Stays 0 until the thread is set to empty its lists when it ends.
  };

  /// Classes end 8 bytes short of a step, where malloc's own classes end.
  static constexpr std::size_t class_of(std::size_t size) { return (size + 7) / kStep; }
  static constexpr std::size_t size_of(std::size_t size_class) { return size_class * kStep + 8; }
  static constexpr std::size_t frame_class_of(std::size_t size) {
    return (size + kFrameStep - 1) / kFrameStep;
  }

  static void free_without_room(void* block) noexcept;
  static void* new_frame(std::size_t size_class);
  static void delete_frame(void* frame, std::size_t size_class) noexcept;

  std::array<List, kClasses> lists;
  std::array<List, kClasses> frames;
};

[[gnu::visibility("default")]] inline constinit thread_local SmallPool small_pool;

inline void* allocate_small(std::size_t size) {
  const std::size_t size_class = SmallPool::class_of(size);
  if (size_class >= SmallPool::kClasses) return ::operator new(size);
  SmallPool::List& list = small_pool.lists[size_class];
  return list.first == nullptr ? ::operator new(SmallPool::size_of(size_class)) : list.pop();
}

inline void free_small(void* block, std::size_t size) noexcept {
  const std::size_t size_class = SmallPool::class_of(size);
  if (size_class >= SmallPool::kClasses) return ::operator delete(block);
  SmallPool::List& list = small_pool.lists[size_class];
  list.room == 0 ? SmallPool::free_without_room(block) : list.push(block);
}

/// Compilers do not say how a coroutine's frame must be aligned, so it is aligned for anything that
/// fits in it, up to a page.
inline void* allocate_frame(std::size_t size) {
  const std::size_t size_class = SmallPool::frame_class_of(size);
  if (size_class >= SmallPool::kClasses || small_pool.frames[size_class].first == nullptr) {
    return SmallPool::new_frame(size_class);
  }
  return small_pool.frames[size_class].pop();
}

inline void free_frame(void* frame, std::size_t size) noexcept {
  const std::size_t size_class = SmallPool::frame_class_of(size);
  if (size_class >= SmallPool::kClasses || small_pool.frames[size_class].room == 0) {
    return SmallPool::delete_frame(frame, size_class);
  }
  small_pool.frames[size_class].push(frame);
}

/// A base that makes `new` and `delete` use the pool.
struct Pooled {
  static void* operator new(std::size_t size) { return allocate_small(size); }
  static void operator delete(void* block, std::size_t size) noexcept { free_small(block, size); }
  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* block, std::align_val_t alignment) noexcept {
    ::operator delete(block, alignment);
  }
};

}  // namespace amulet::detail
