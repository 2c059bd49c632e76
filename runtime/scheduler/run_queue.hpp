// The messages that wait on a PE, most urgent first: a queue of records for each priority in use.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "amulet/runtime/machine/random.hpp"
#include "amulet/runtime/messages/code_table.hpp"
#include "amulet/runtime/scheduler/record_queue.hpp"

namespace amulet::detail {

/// Where a message stands among those of its priority.
enum class Turn : std::uint32_t {
  first,  ///< The rest of a loop that was interrupted.
  ordinary,
  last,  ///< A send from inside a pup, which must stay out of the lane that is being written.
};

/// The PE's own messages of priority 0 are in `own`, which takes turns with the rings. All others
/// are in levels, one for each rank: a priority and a turn.
class RunQueue {
 public:
  using Rank = std::uint64_t;

  struct Level : Pooled, RecordQueue {
    using RecordQueue::RecordQueue;
    Rank rank = 0;
  };

  static constexpr Rank rank_of(int priority, Turn turn = Turn::ordinary) {
    return static_cast<Rank>(std::int64_t{priority} - INT32_MIN) << kTurnBits |
           static_cast<Rank>(turn);
  }

  RunQueue(int pe, std::optional<std::uint64_t> chaos_seed);

  /// The queue whose lane takes this PE's messages of that priority.
  [[gnu::always_inline]] RecordQueue& queue_for(int priority) {
    return priority == 0 ? own : level_of(rank_of(priority));
  }

  /// The same for a priority other than 0, but null if no message of it waits.
  [[gnu::always_inline]] RecordQueue* find_level(int priority) const {
    Level* const* known = levels_.find(rank_of(priority));
    return known == nullptr ? nullptr : *known;
  }

  /// Under +chaos, an ordinary message gets a random turn, so that later ones may overtake it.
  void push(const Message& message, Turn turn = Turn::ordinary);

  /// The most urgent level, or null. It is empty only if the send that made it threw.
  Level* best() const { return best_; }
  /// Call it after taking from a level, once the message is done with.
  void drop_empty_levels() {
    while (best_ != nullptr && best_->empty()) drop_best();
  }

  bool empty() const { return own.empty() && best_ == nullptr; }
  /// INT32_MAX if there is no level.
  int best_priority() const {
    if (heap_.empty()) return INT32_MAX;
    return static_cast<int>(static_cast<std::int64_t>(heap_.front().rank >> kTurnBits) + INT32_MIN);
  }
  /// Whether a level comes before all ordinary messages of priority 0.
  bool has_urgent() const { return !heap_.empty() && heap_.front().rank < rank_of(0); }

  std::uint64_t bytes() const { return usage_.bytes + (heap_.size() * kBytesForLevel); }
  std::uint64_t received_bytes() const { return usage_.received; }

 private:
  RecordQueue::Usage usage_;

 public:
  RecordQueue own;
  /// Ends the batch of messages that is running. It is set when an urgent level appears, after a
  /// long method, and by the progress thread.
  std::atomic<bool> preempted{false};
  /// Set under +chaos.
  std::optional<Random> chaos;

 private:
  static constexpr int kTurnBits = 24;
  static constexpr std::size_t kBytesForLevel = 384;  ///< With its first chunk.

  struct HeapEntry {
    Rank rank;
    std::unique_ptr<Level> level;
  };

  [[gnu::always_inline]] Level& level_of(Rank rank) {
    Level* const* known = levels_.find(rank);
    return known != nullptr ? **known : add_level(rank);
  }
  Level& add_level(Rank rank);
  void drop_best();

  Level* best_ = nullptr;
  CodeTable<Level*> levels_;
  std::vector<HeapEntry> heap_;
  std::vector<std::unique_ptr<Level>> spare_;
  std::uint32_t shuffled_ = 0;
};

}  // namespace amulet::detail
