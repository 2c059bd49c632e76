// Replaces operator new, to note each block's size and PE in front of it. It is for one thread.
#include "tests/scale/heap.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>

#include "amulet/runtime/scheduler/pe.hpp"

namespace heap {
namespace {

struct Front {
  std::int64_t size;
  std::int32_t pe;
  std::uint32_t offset;  ///< From the start of the memory to the block.
};

constinit std::array<std::int64_t, kMostPes + 1> rises{};
constinit std::int64_t highest = 0;
constinit std::int64_t total = 0;

void* allocate(std::size_t size, std::size_t alignment) {
  const std::size_t offset = std::max(alignment, sizeof(Front));
  void* memory = nullptr;
  if (::posix_memalign(&memory, offset, offset + size) != 0) throw std::bad_alloc();
  const amulet::detail::Pe* pe = amulet::detail::current_pe;
  auto* front = reinterpret_cast<Front*>(static_cast<char*>(memory) + offset) - 1;
  *front = {static_cast<std::int64_t>(size), pe != nullptr ? pe->rank : kMostPes,
            static_cast<std::uint32_t>(offset)};
  total += front->size;
  highest = std::max(highest, rises[front->pe] += front->size);
  return front + 1;
}

void release(void* block) {
  if (block == nullptr) return;
  const Front& front = static_cast<Front*>(block)[-1];
  total -= front.size;
  rises[front.pe] -= front.size;
  std::free(static_cast<char*>(block) - front.offset);
}

}  // namespace

std::int64_t in_use() { return total; }

std::int64_t take_highest_rise() {
  rises = {};
  return std::exchange(highest, 0);
}

}  // namespace heap

void* operator new(std::size_t size) { return heap::allocate(size, 1); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return heap::allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept { heap::release(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { heap::release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { heap::release(block); }
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  heap::release(block);
}
