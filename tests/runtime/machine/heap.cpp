// Replaces operator new so that tests can count and refuse allocations.
#include <cstdlib>
#include <new>

#include "tests/runtime/machine/support.hpp"

using amulet::detail::testing::Heap;

// Sanitizers bring their own, and then nothing is counted.
#ifndef SANITIZED
void* operator new(std::size_t size, std::align_val_t alignment) {
  ++Heap::allocations;
  void* memory = nullptr;
  if (Heap::refusals_to_come > 0) {
    --Heap::refusals_to_come;
  } else if (posix_memalign(&memory, static_cast<std::size_t>(alignment), size) == 0) {
    return memory;
  }
  throw std::bad_alloc();
}
void* operator new(std::size_t size) {
  return operator new(size, std::align_val_t{alignof(std::max_align_t)});
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
#endif
