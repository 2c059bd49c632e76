// Asks the system where a thread's stack lies.
#include "amulet/pup/stack.hpp"

#include <pthread.h>

namespace amulet::detail {

StackBounds this_threads_stack() {
  static constinit thread_local StackBounds known;
  pthread_attr_t attributes;
  if (known.top != 0 || ::pthread_getattr_np(::pthread_self(), &attributes) != 0) return known;
  void* bottom = nullptr;
  std::size_t size = 0;
  ::pthread_attr_getstack(&attributes, &bottom, &size);
  ::pthread_attr_destroy(&attributes);
  known.bottom = reinterpret_cast<std::uintptr_t>(bottom);
  known.top = known.bottom + size;
  return known;
}

}  // namespace amulet::detail
