// Cuts a range of indices into the blocks of a parallel loop.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/process/loop.hpp"

namespace amulet::detail {

/// A reduction's blocks decide its rounding, so this is the same on every machine, for good.
inline constexpr std::uint32_t kMostReductionBlocks = 256;

template <class I>
class Blocks {
 public:
  Blocks(std::integral auto first, std::integral auto end, std::uint32_t most)
      : first_(static_cast<std::uint64_t>(first)) {
    if (!std::cmp_less(+first, +end)) return;
    if (std::is_unsigned_v<I> && std::cmp_less(+first, 0)) {
      throw Error("a parallel loop from a negative index needs an end of a signed type");
    }
    length_ = static_cast<std::uint64_t>(end) - first_;
    size_ = ((length_ - 1) / most) + 1;
    count_ = ((length_ - 1) / size_) + 1;
  }

  std::uint32_t count() const { return count_; }
  /// For `count()`, the end of the range.
  I start_of(std::uint32_t block) const {
    return static_cast<I>(first_ + (block == count_ ? length_ : block * size_));
  }

  /// Calls `run(first block, end block)` for runs that cover them all, on several threads.
  template <class Run>
  void share(const Run& run) const {
    if (count_ == 0) return;
    const auto call = [](const void* closure, std::uint32_t first, std::uint32_t end) {
      (*static_cast<const Run*>(closure))(first, end);
    };
    run_loop(count_, {call, &run});
  }

 private:
  std::uint64_t first_;
  std::uint64_t length_ = 0;
  std::uint64_t size_ = 0;
  std::uint32_t count_ = 0;
};

}  // namespace amulet::detail
