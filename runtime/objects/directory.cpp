// Decides what a directory keeps.
#include "amulet/runtime/objects/directory.hpp"

#include <bit>

#include "amulet/runtime/messages/key.hpp"

namespace amulet::detail {

void Directory::remember(std::uint64_t code, int pe) {
  constexpr std::size_t kSmallTable = 1024;
  constexpr std::size_t kWatchedKeys = 32;
  constexpr std::uint64_t kNoKey = UINT64_MAX;
  if (!keys_recur_ && known_.size() == kSmallTable) {
    forget_all();
    // Ever more rarely it watches other keys, in case the program has gone on to those.
    ++refills_;
    if (std::has_single_bit(refills_) || refills_ % 256 == 0) missed_.assign(kWatchedKeys, kNoKey);
  }
  if (!keys_recur_ && !missed_.empty()) {
    std::uint64_t& watched = missed_[mix(code, 0x9e3779b97f4a7c15) % kWatchedKeys];
    keys_recur_ = watched == code;
    if (watched == kNoKey) watched = code;
  }
  // A full table keeps what it has for a long while, so that it still serves part of a working set
  // that is too large for it.
  if (known_.size() < capacity_) return known_.insert(code, pe);
  if (++misses_when_full_ == 16 * capacity_) forget_all();
}

}  // namespace amulet::detail
