// Shares the blocks of parallel loops among a process's PEs, by work stealing.
//
// A PE that works on a loop keeps the blocks that it has yet to start in an *offer* of its own. It
// claims a few at a time from the front, and any other PE may steal the back half. So a loop that
// nobody helps with touches no cache line that another PE writes.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "amulet/runtime/machine/bell.hpp"
#include "amulet/runtime/process/loop.hpp"
#include "amulet/runtime/scheduler/scheduler.hpp"

namespace amulet::detail {

class LoopSharing final : public SharedWork {
 public:
  LoopSharing(int first_pe, std::span<Bell> bells);

  /// `run_loop`, on the thread of `pe`.
  void share(Pe& pe, std::uint32_t blocks, LoopBody body);
  bool help(Pe& pe) override;

 private:
  struct Loop;

  /// Blocks that one PE has claimed. Their loop cannot end until they are counted as done.
  struct Chunk {
    explicit operator bool() const { return loop != nullptr; }

    Loop* loop = nullptr;
    std::uint32_t first = 0;
    std::uint32_t end = 0;
  };

  class Offer {
   public:
    /// For the owner, while the offer is empty. Keeps `count` blocks of `all`, and offers the rest.
    Chunk open(Chunk all, std::uint32_t count);
    /// For the owner: up to `most` blocks from the front.
    Chunk claim(std::uint32_t most);
    /// With a loop as `within`, only blocks of that loop and of those nested in it.
    Chunk steal(const Loop* within);

   private:
    /// How often it has been opened, and then its first block and its end in 16 bits each.
    std::atomic<std::uint64_t> word_{0};
    std::atomic<Loop*> loop_{nullptr};
    std::atomic<const Loop*> outermost_{nullptr};
  };

  /// One PE's state. The first offer is for helping, and the others for its own nested loops.
  struct alignas(128) Desk {
    std::array<Offer, 4> offers;
    std::size_t depth = 0;    ///< The offer that it works from.
    Loop* running = nullptr;  ///< The innermost loop whose body it is in.
  };

  Chunk steal(std::size_t thief, const Loop* within);
  void wake_one(std::size_t waker);
  static void run(Desk& desk, const Chunk& chunk);
  static std::uint32_t run_all(Desk& desk, Chunk chunk);
  Ticks await_helpers(std::size_t local, Loop& loop, std::uint32_t left);

  alignas(64) const int first_pe_;
  const std::span<Bell> bells_;
  const Ticks turn_;  ///< How long a PE helps before it looks for work of its own.
  std::vector<Desk> desks_;
};

}  // namespace amulet::detail
