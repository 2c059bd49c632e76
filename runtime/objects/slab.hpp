// One block of memory for the many objects that a PE makes at once.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

namespace amulet::detail {

/// Most of what a new element costs is the fault on its page, so this asks for huge pages. A place
/// that is given back is used again, and the memory is freed with the slab.
class Slab {
 public:
  Slab() = default;
  /// Empty unless `count` objects would fill some huge pages.
  Slab(std::size_t count, std::size_t size, std::size_t alignment);

  /// Null if it is full.
  void* take() {
    if (free_ != nullptr) return std::exchange(free_, *static_cast<void**>(free_));
    return next_ == end_ ? nullptr : std::exchange(next_, next_ + stride_);
  }
  /// Returns false if `place` is not in this slab.
  bool give_back(void* place) {
    const std::less<const void*> before;
    if (!before(place, end_) || before(place, memory_.get())) return false;
    *static_cast<void**>(place) = std::exchange(free_, place);
    return true;
  }

 private:
  struct Free {
    void operator()(std::byte* memory) const noexcept;
  };

  std::unique_ptr<std::byte, Free> memory_;
  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
  std::size_t stride_ = 0;
  void* free_ = nullptr;
};

}  // namespace amulet::detail
