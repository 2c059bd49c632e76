// Makes and drops the levels of a run queue.
#include "amulet/runtime/scheduler/run_queue.hpp"

#include <algorithm>

namespace amulet::detail {
namespace {

// So many empty levels are kept for reuse, with their chunks if those are no larger than this.
constexpr std::size_t kMostSpareLevels = 128;
constexpr std::size_t kLargestSpareChunk = 4096;

constexpr auto kRunsLater = [](const auto& a, const auto& b) { return a.rank > b.rank; };

}  // namespace

RunQueue::RunQueue(int pe, std::optional<std::uint64_t> chaos_seed) : own(pe, usage_) {
  if (chaos_seed) chaos.emplace(*chaos_seed, pe);
}

void RunQueue::push(const Message& message, Turn turn) {
  if (chaos && turn == Turn::ordinary) [[unlikely]] {
    const std::uint32_t delay = chaos->below(chaos->one_in(8) ? 200 : 12);
    turn = Turn{static_cast<std::uint32_t>(Turn::last) + ((shuffled_++ + delay) % (1U << 23))};
  }
  const bool is_own = message.priority == 0 && turn == Turn::ordinary && message.from == own.peer;
  (is_own ? own : level_of(rank_of(message.priority, turn))).push(message);
}

RunQueue::Level& RunQueue::add_level(Rank rank) {
  if (spare_.empty()) spare_.push_back(std::make_unique<Level>(own.peer, usage_));
  Level& level = *spare_.back();
  level.rank = rank;
  levels_.insert(rank, &level);
  heap_.push_back({rank, std::move(spare_.back())});
  spare_.pop_back();
  std::push_heap(heap_.begin(), heap_.end(), kRunsLater);
  best_ = heap_.front().level.get();
  if (rank < rank_of(0)) preempted.store(true, std::memory_order_relaxed);
  return level;
}

void RunQueue::drop_best() {
  std::pop_heap(heap_.begin(), heap_.end(), kRunsLater);
  std::unique_ptr<Level> level = std::move(heap_.back().level);
  heap_.pop_back();
  best_ = heap_.empty() ? nullptr : heap_.front().level.get();
  levels_.erase(level->rank);
  if (spare_.size() == kMostSpareLevels || level->chunk_bytes() > kLargestSpareChunk) return;
  level->rewind();
  spare_.push_back(std::move(level));
}

}  // namespace amulet::detail
