// Claims, steals and runs the blocks of parallel loops.
#include "amulet/runtime/process/loop_sharing.hpp"

#include <algorithm>
#include <exception>
#include <mutex>
#include <thread>

#include "amulet/runtime/machine/backoff.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {
namespace {

constexpr double kNanosecondsOfTurn = 200'000;
/// A caller that has spun this often for its helpers may be keeping one of them off the core.
constexpr int kSpinsBeforeYield = 512;

std::uint32_t first_in(std::uint64_t word) { return word >> 16 & 0xffff; }
std::uint32_t end_in(std::uint64_t word) { return word & 0xffff; }

/// What traces call a helper's time.
void parallel_for() {}
struct Helping {
  using Label = Named<&parallel_for>;
  static constexpr HandlerKind kind = HandlerKind::runtime;
};

/// While it lives, this thread is no PE to whatever would send or wait.
class InLoopBody {
 public:
  InLoopBody() : pe_(current_pe) {
    if (pe_ == nullptr) return;
    looping_pe = pe_;
    set_current_pe(nullptr);
  }
  ~InLoopBody() {
    if (pe_ == nullptr) return;
    looping_pe = nullptr;
    set_current_pe(pe_);
  }

 private:
  Pe* pe_;
};

}  // namespace

/// It lies on its caller's stack.
struct LoopSharing::Loop {
  /// Half of what is left, so that the end is shared finely, within bounds.
  std::uint32_t chunk_of(std::uint32_t left) const {
    return std::min(std::clamp(left / 2, least, most), left);
  }

  alignas(64) LoopBody body;
  Loop* outermost;
  std::uint32_t least;
  std::uint32_t most;
  std::atomic<std::uint32_t> failed_at{UINT32_MAX};  ///< The earliest chunk that threw.

  alignas(64) std::atomic<std::uint32_t> helped{0};  ///< Blocks that others are done with.
  std::atomic<Ticks> helpers_time{0};                ///< Kept in the outermost.
  std::mutex mutex;
  std::exception_ptr error;
};

LoopSharing::Chunk LoopSharing::Offer::open(Chunk all, std::uint32_t count) {
  const std::uint32_t rest = std::min(all.first + count, all.end);
  if (rest == all.end) return all;
  loop_.store(all.loop, std::memory_order_relaxed);
  outermost_.store(all.loop->outermost, std::memory_order_relaxed);
  const std::uint64_t openings = (word_.load(std::memory_order_relaxed) >> 32) + 1;
  word_.store(openings << 32 | rest << 16 | all.end, std::memory_order_release);
  return {all.loop, all.first, rest};
}

/// A caller that holds none of the loop's blocks asks for one, as the loop may end meanwhile.
LoopSharing::Chunk LoopSharing::Offer::claim(std::uint32_t most) {
  for (std::uint64_t word = word_.load(std::memory_order_relaxed); first_in(word) < end_in(word);) {
    const std::uint32_t left = end_in(word) - first_in(word);
    const std::uint32_t count =
        most == 1 ? 1 : std::min(most, loop_.load(std::memory_order_relaxed)->chunk_of(left));
    if (word_.compare_exchange_weak(word, word + (count << 16), std::memory_order_acq_rel)) {
      return {loop_.load(std::memory_order_relaxed), first_in(word), first_in(word) + count};
    }
  }
  return {};
}

LoopSharing::Chunk LoopSharing::Offer::steal(const Loop* within) {
  for (std::uint64_t word = word_.load(std::memory_order_acquire); first_in(word) < end_in(word);) {
    Loop* loop = loop_.load(std::memory_order_relaxed);
    if (within != nullptr && within != loop &&
        within != outermost_.load(std::memory_order_relaxed)) {
      break;
    }
    const std::uint32_t count = (end_in(word) - first_in(word) + 1) / 2;
    // If the word is unchanged the offer has not been opened again, so `loop` is that of the
    // blocks.
    if (word_.compare_exchange_weak(word, word - count, std::memory_order_acq_rel)) {
      return {loop, end_in(word) - count, end_in(word)};
    }
  }
  return {};
}

LoopSharing::LoopSharing(int first_pe, std::span<Bell> bells)
    : first_pe_(first_pe),
      bells_(bells),
      turn_(static_cast<Ticks>(kNanosecondsOfTurn * ticks_per_nanosecond())),
      desks_(bells.size()) {}

LoopSharing::Chunk LoopSharing::steal(std::size_t thief, const Loop* within) {
  for (std::size_t left = desks_.size(), victim = thief; --left != 0;) {
    if (++victim == desks_.size()) victim = 0;
    for (Offer& offer : desks_[victim].offers) {
      if (const Chunk stolen = offer.steal(within)) return stolen;
    }
  }
  return {};
}

/// Each PE that joins a loop wakes another at each turn, so the caller pays for one system call.
void LoopSharing::wake_one(std::size_t waker) {
  for (std::size_t left = bells_.size(), other = waker; --left != 0;) {
    if (++other == bells_.size()) other = 0;
    if (bells_[other].has_sleeper()) return bells_[other].ring();
  }
}

void LoopSharing::run(Desk& desk, const Chunk& chunk) {
  Loop& loop = *chunk.loop;
  if (chunk.first > loop.failed_at.load(std::memory_order_relaxed)) return;
  Loop* outer = std::exchange(desk.running, &loop);
  std::exception_ptr error;
  try {
    loop.body.run(loop.body.closure, chunk.first, chunk.end);
  } catch (...) {
    error = std::current_exception();
  }
  desk.running = outer;
  if (!error) return;
  const std::lock_guard lock(loop.mutex);
  if (chunk.first > loop.failed_at) return;
  loop.failed_at = chunk.first;
  loop.error = std::move(error);
}

/// Runs `chunk`, and what the PE's present offer has of the same loop. Returns how many blocks.
std::uint32_t LoopSharing::run_all(Desk& desk, Chunk chunk) {
  std::uint32_t count = 0;
  for (; chunk; chunk = desk.offers[desk.depth].claim(UINT32_MAX)) {
    run(desk, chunk);
    count += chunk.end - chunk.first;
  }
  return count;
}

/// Steals back what it can, until others have done the `left` blocks that it has not. Returns the
/// time for which it had nothing to do.
Ticks LoopSharing::await_helpers(std::size_t local, Loop& loop, std::uint32_t left) {
  Desk& desk = desks_[local];
  Ticks idle = 0;
  Ticks since = read_ticks();
  for (int spins = 0; loop.helped.load(std::memory_order_acquire) != left; ++spins) {
    const Chunk stolen = steal(local, &loop);
    if (!stolen) {
      spins < kSpinsBeforeYield ? relax_cpu() : std::this_thread::yield();
      continue;
    }
    idle += read_ticks() - since;
    const std::uint32_t first_count = stolen.loop->chunk_of(stolen.end - stolen.first);
    const std::uint32_t count = run_all(desk, desk.offers[desk.depth].open(stolen, first_count));
    if (stolen.loop == &loop) {
      left -= count;
    } else {
      stolen.loop->helped.fetch_add(count, std::memory_order_release);
    }
    since = read_ticks();
  }
  return idle + (read_ticks() - since);
}

void LoopSharing::share(Pe& pe, std::uint32_t blocks, LoopBody body) {
  const std::size_t local = pe.rank - first_pe_;
  Desk& desk = desks_[local];
  if (desk.depth + 1 == desk.offers.size()) return body.run(body.closure, 0, blocks);

  // A claim takes about 10 ns. These bounds keep their number near 20 with two PEs, and under 150.
  const auto pes = static_cast<std::uint32_t>(desks_.size());
  Loop loop{.body = body,
            .outermost = desk.running != nullptr ? desk.running->outermost : &loop,
            .least = std::max(blocks / (128 * pes), 1U),
            .most = std::max(blocks / (8 * std::min(pes, 16U)), 1U)};
  const Chunk first = desk.offers[++desk.depth].open({&loop, 0, blocks}, loop.least);
  offers_.fetch_add(1, std::memory_order_relaxed);
  wake_one(local);
  const std::uint32_t left = blocks - run_all(desk, first);
  const Ticks idle = left == 0 ? 0 : await_helpers(local, loop, left);
  offers_.fetch_sub(1, std::memory_order_relaxed);
  --desk.depth;

  if (loop.outermost != &loop) {
    loop.outermost->helpers_time.fetch_sub(idle, std::memory_order_relaxed);
  } else if (left != 0) {
    pe.scheduler.note_helped(loop.helpers_time.load(std::memory_order_relaxed) - idle);
  }
  if (loop.error) std::rethrow_exception(loop.error);
}

/// What it has not started by the end of its turn stays on offer, for itself or for others.
bool LoopSharing::help(Pe& pe) {
  const std::size_t local = pe.rank - first_pe_;
  Desk& desk = desks_[local];
  Offer& offer = desk.offers[0];
  Chunk chunk = offer.claim(1);
  if (!chunk) {
    const Chunk stolen = steal(local, nullptr);
    if (!stolen) return false;
    chunk = offer.open(stolen, std::max(stolen.loop->least / 16, 1U));
  }
  Loop& loop = *chunk.loop;
  wake_one(local);
  pe.scheduler.enter(nullptr, handler_of<Helping>);
  std::uint32_t count = 0;
  Ticks time = 0;
  const Ticks start = read_ticks();
  for (const InLoopBody in_body; chunk;) {
    run(desk, chunk);
    count += chunk.end - chunk.first;
    time = std::max<Ticks>(read_ticks() - start, 1);
    const Ticks fitting = std::min<Ticks>((turn_ - time) * count / time, kMostLoopBlocks);
    chunk = fitting > 0 ? offer.claim(fitting) : Chunk{};
  }
  loop.outermost->helpers_time.fetch_add(time, std::memory_order_relaxed);
  loop.helped.fetch_add(count, std::memory_order_release);
  pe.scheduler.leave();
  return true;
}

void run_loop(std::uint32_t blocks, LoopBody body) {
  const InLoopBody in_body;
  SharedWork* sharing = looping_pe != nullptr ? looping_pe->process.shared_work : nullptr;
  if (sharing == nullptr || blocks < 2) return body.run(body.closure, 0, blocks);
  static_cast<LoopSharing*>(sharing)->share(*looping_pe, blocks, body);
}

}  // namespace amulet::detail
