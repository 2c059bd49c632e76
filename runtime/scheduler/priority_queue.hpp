// The messages that could not run in place, most urgent first.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <tuple>
#include <vector>

#include "amulet/runtime/machine/message.hpp"
#include "amulet/runtime/machine/small_pool.hpp"

namespace amulet::detail {

class PriorityQueue {
 public:
  struct Queued : Pooled, OwnedMessage {
    using OwnedMessage::OwnedMessage;
  };

  bool empty() const { return heap_.empty(); }
  int best_priority() const { return heap_.front().priority; }
  std::uint64_t bytes() const { return bytes_; }

  /// Equal priorities run in order, but for `delay`, the number of later ones that may overtake.
  /// Returns the bytes that it now holds for the message.
  std::uint64_t push(const Message& message, std::uint64_t delay) {
    auto letter = std::make_unique<Queued>(message);
    const std::uint64_t bytes = letter->footprint();
    heap_.push_back({message.priority, arrivals_++ + delay, std::move(letter)});
    std::push_heap(heap_.begin(), heap_.end(), later);
    bytes_ += bytes;
    return bytes;
  }

  std::unique_ptr<Queued> pop() {
    std::pop_heap(heap_.begin(), heap_.end(), later);
    std::unique_ptr<Queued> letter = std::move(heap_.back().letter);
    heap_.pop_back();
    bytes_ -= letter->footprint();
    return letter;
  }

 private:
  struct Entry {
    int priority;
    std::uint64_t turn;
    std::unique_ptr<Queued> letter;
  };

  static bool later(const Entry& a, const Entry& b) {
    return std::tie(a.priority, a.turn) > std::tie(b.priority, b.turn);
  }

  std::vector<Entry> heap_;
  std::uint64_t arrivals_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace amulet::detail
