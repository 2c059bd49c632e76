// Per-thread free lists of buffers by size class; a buffer goes back to the thread that made it.
#include "amulet/runtime/machine/buffer_pool.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <new>

#include "amulet/runtime/machine/invariant.hpp"
#include "amulet/runtime/machine/shared_bytes.hpp"

namespace amulet {
namespace detail {
namespace {

// Reuse and rounding would hide overruns and dangling references from AddressSanitizer.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool kPooling = false;
#elif defined(__has_feature)
constexpr bool kPooling = !__has_feature(address_sanitizer);
#else
constexpr bool kPooling = true;
#endif

constexpr std::size_t kLine = 64;
constexpr std::size_t kLargestPooled = kPoolLimitBytes / 2;

/// Classes are 64 bytes apart up to 512, and then there are four to each doubling.
constexpr unsigned class_of(std::size_t size) {
  const std::size_t lines = size == 0 ? 0 : (size - 1) / kLine;
  const auto shift = static_cast<unsigned>(std::bit_width(lines | 7U)) - 3;
  return (4 * shift) + static_cast<unsigned>(lines >> shift);
}

constexpr std::size_t capacity_of(unsigned size_class) {
  const unsigned shift = size_class < 8 ? 0 : (size_class / 4) - 1;
  return (std::size_t{size_class - (4 * shift) + 1} << shift) * kLine;
}

class Pool;

/// A buffer's header, in the cache line just before its bytes. `pool` is null if it is not pooled.
struct alignas(kLine) Block : Blob {
  Pool* pool = nullptr;
  Block* next = nullptr;
  std::size_t capacity = 0;
  unsigned size_class = 0;
};

/// Large buffers start on a page. One that started a line past it took three times as long over
/// TCP on an AMD EPYC, where the speed of the kernel's copies depends on offsets within pages.
constexpr std::size_t alignment_for(std::size_t capacity) {
  return capacity >= (std::size_t{64} << 10) ? 4096 : kLine;
}

void delete_block(Blob* blob) noexcept {
  auto* block = static_cast<Block*>(blob);
  const std::size_t alignment = alignment_for(block->capacity);
  ::operator delete(reinterpret_cast<std::byte*>(block + 1) - alignment,
                    std::align_val_t{alignment});
}

constinit thread_local Pool* this_threads_pool = nullptr;
constinit thread_local bool thread_is_ending = false;

/// Pool::returned_ points here once the pool's thread has ended, so later returns free the block.
constinit Block closed_pool_marker;

Block* new_block(std::size_t capacity);

/// One thread's buffers. Only that thread touches the free lists; other threads return blocks
/// through a lock-free stack. The pool lives until its thread has ended and its blocks are freed.
class Pool {
 public:
  Block* take(unsigned size_class) {
    if (free_[size_class] == nullptr) [[unlikely]] {
      collect();
      if (free_[size_class] == nullptr) return grow(size_class);
    }
    Block* block = std::exchange(free_[size_class], free_[size_class]->next);
    unused_bytes_ -= block->capacity;
    block->references.store(1, std::memory_order_relaxed);
    return block;
  }

  std::size_t collect() noexcept {
    if (returned_.load(std::memory_order_relaxed) != nullptr) {
      add_all_to_free_lists(returned_.exchange(nullptr, std::memory_order_acquire));
    }
    return unused_bytes_;
  }

  std::size_t high_water() const { return high_water_; }

  /// Gives every unused block back to the system.
  void trim() noexcept {
    invariant(unused_bytes_ <= owned_bytes_, "a pool's free lists hold only its own blocks, once");
    owned_bytes_ -= unused_bytes_;
    std::size_t freed = 0;
    for (Block*& list : free_) {
      for (; list != nullptr; ++freed) delete_block(std::exchange(list, list->next));
    }
    unused_bytes_ = 0;
    references_.fetch_sub(freed, std::memory_order_relaxed);  // The thread still holds the pool.
  }

  void close() noexcept {
    add_all_to_free_lists(returned_.exchange(&closed_pool_marker, std::memory_order_acquire));
    trim();
    drop_reference();
  }

 private:
  [[gnu::noinline]] Block* grow(unsigned size_class) {
    Block* block = new_block(capacity_of(size_class));
    block->release = &release;
    block->pool = this;
    block->size_class = size_class;
    owned_bytes_ += block->capacity;
    high_water_ = std::max(high_water_, owned_bytes_);
    references_.fetch_add(1, std::memory_order_relaxed);
    return block;
  }

  static void release(Blob* blob) noexcept {
    auto* block = static_cast<Block*>(blob);
    if (block->pool == this_threads_pool) {
      block->pool->add_to_free_list(block);
    } else {
      block->pool->return_from_other_thread(block);
    }
  }

  void add_to_free_list(Block* block) noexcept {
    if (unused_bytes_ + block->capacity > kPoolLimitBytes) [[unlikely]] {
      trim();
    }
    block->next = std::exchange(free_[block->size_class], block);
    unused_bytes_ += block->capacity;
  }

  void add_all_to_free_lists(Block* list) noexcept {
    while (list != nullptr) add_to_free_list(std::exchange(list, list->next));
  }

  void return_from_other_thread(Block* block) noexcept {
    block->next = returned_.load(std::memory_order_relaxed);
    while (block->next != &closed_pool_marker) {
      if (returned_.compare_exchange_weak(block->next, block, std::memory_order_release,
                                          std::memory_order_relaxed)) {
        return;
      }
    }
    delete_block(block);
    drop_reference();
  }

  void drop_reference() noexcept {
    if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }

  std::array<Block*, class_of(kLargestPooled) + 1> free_{};
  std::size_t unused_bytes_ = 0;
  std::size_t owned_bytes_ = 0;
  std::size_t high_water_ = 0;
  alignas(kLine) std::atomic<Block*> returned_{nullptr};
  std::atomic<std::size_t> references_{1};  ///< One for the thread, and one for each block.
};

Block* new_block(std::size_t capacity) {
  if (capacity > std::numeric_limits<std::size_t>::max() / 2) throw std::bad_alloc();
  const std::size_t alignment = alignment_for(capacity);
  const std::size_t size = alignment + capacity;
  void* memory = ::operator new(size, std::align_val_t{alignment}, std::nothrow);
  if (memory == nullptr) {
    if (this_threads_pool != nullptr) {
      this_threads_pool->collect();
      this_threads_pool->trim();
    }
    memory = ::operator new(size, std::align_val_t{alignment});
  }
  auto* block = new (static_cast<std::byte*>(memory) + alignment - sizeof(Block)) Block;
  block->release = &delete_block;
  block->capacity = capacity;
  return block;
}

struct PoolCloser {
  ~PoolCloser() {
    thread_is_ending = true;
    if (Pool* pool = std::exchange(this_threads_pool, nullptr)) pool->close();
  }
};

/// Serves a thread's first request, and those that bypass the pool.
[[gnu::noinline]] Block* take_without_pool(std::size_t size) {
  if (!kPooling || size > kLargestPooled || thread_is_ending) return new_block(size);
  thread_local const PoolCloser closer;
  this_threads_pool = new Pool;
  return this_threads_pool->take(class_of(size));
}

}  // namespace

SharedBytes allocate_bytes(std::size_t size) {
  Pool* pool = this_threads_pool;
  Block* block = pool != nullptr && size <= kLargestPooled ? pool->take(class_of(size))
                                                           : take_without_pool(size);
  return {block, Bytes(reinterpret_cast<const std::byte*>(block + 1), size)};
}

std::size_t collect_buffers() noexcept {
  return this_threads_pool == nullptr ? 0 : this_threads_pool->collect();
}

std::size_t pool_high_water() noexcept {
  return this_threads_pool == nullptr ? 0 : this_threads_pool->high_water();
}

}  // namespace detail

SharedBytes::SharedBytes(Bytes bytes) : SharedBytes(detail::allocate_bytes(bytes.size())) {
  if (!bytes.empty()) std::memcpy(detail::writable(*this), bytes.data(), bytes.size());
}

}  // namespace amulet
