// Gets and frees a slab's memory.
#include "amulet/runtime/objects/slab.hpp"

#include <sys/mman.h>

#include <functional>
#include <new>

namespace amulet::detail {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

}  // namespace

Slab::Slab(std::size_t count, std::size_t size, std::size_t alignment) : stride_(size) {
  const std::size_t bytes = count * size;
  if (bytes < 2 * kHugePage || alignment > kHugePage) return;
  memory_.reset(static_cast<std::byte*>(::operator new(bytes, std::align_val_t{kHugePage})));
  madvise(memory_.get(), bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // Only a hint.
  next_ = memory_.get();
  end_ = next_ + bytes;
}

void Slab::Free::operator()(std::byte* memory) const noexcept {
  ::operator delete(memory, std::align_val_t{kHugePage});
}

}  // namespace amulet::detail
