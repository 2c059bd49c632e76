// Per-thread free lists for small blocks: coroutine frames, futures, objects and inbox entries.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

namespace amulet::detail {

/// Every block comes from `operator new`, so any thread may free it, at any time.
struct SmallPool {
  static constexpr std::size_t kStep = 16;
  static constexpr std::size_t kClasses = 64;

  struct Block {
    Block* next;
  };
  struct List {
    Block* first = nullptr;
    std::uint32_t room = 0;  ///< Stays 0 until the thread is set to empty its lists when it ends.
  };

  /// Classes end 8 bytes short of a step, where malloc's own classes end.
  static constexpr std::size_t class_of(std::size_t size) { return (size + 7) / kStep; }
  static constexpr std::size_t size_of(std::size_t size_class) { return size_class * kStep + 8; }

  static void free_without_room(void* block) noexcept;

  std::array<List, kClasses> lists;
};

inline constinit thread_local SmallPool small_pool;

inline void* allocate_small(std::size_t size) {
  const std::size_t size_class = SmallPool::class_of(size);
  if (size_class >= SmallPool::kClasses) return ::operator new(size);
  SmallPool::List& list = small_pool.lists[size_class];
  SmallPool::Block* block = list.first;
  if (block == nullptr) return ::operator new(SmallPool::size_of(size_class));
  list.first = block->next;
  ++list.room;
  return block;
}

inline void free_small(void* block, std::size_t size) noexcept {
  const std::size_t size_class = SmallPool::class_of(size);
  if (size_class >= SmallPool::kClasses) return ::operator delete(block);
  SmallPool::List& list = small_pool.lists[size_class];
  if (list.room == 0) return SmallPool::free_without_room(block);
  --list.room;
  list.first = ::new (block) SmallPool::Block{list.first};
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
