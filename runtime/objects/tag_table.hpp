// Entries found by tag, oldest first: a short list that becomes a hash table as it grows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "amulet/runtime/objects/tag.hpp"

namespace amulet::detail {

struct TagParts {
  static std::uint64_t hash(const Tag& tag);
  /// "17", "(17, 2)" or "()".
  static std::string describe(const Tag& tag);
};

struct Tagged {
  Tag tag;
  Tagged* next = nullptr;
  Tagged* previous = nullptr;  ///< Stale in a bucket's first, so taking that touches no other.
};

/// It links entries and does not own them.
class TagTable {
 public:
  std::size_t size() const { return size_; }

  void push(Tagged& entry) {
    if (++size_ > kLongestList + 2 * buckets_.size()) [[unlikely]] {
      grow();
    }
    bucket_of(entry.tag).append(entry);
  }
  void push_front(Tagged& entry);

  /// Removes the oldest entry with this tag.
  Tagged* take(const Tag& tag) {
    Bucket& bucket = bucket_of(tag);
    Tagged* previous = nullptr;
    for (Tagged* entry = bucket.first; entry != nullptr; previous = entry, entry = entry->next) {
      if (entry->tag != tag) continue;
      bucket.unlink(*entry, previous);
      --size_;
      return entry;
    }
    return nullptr;
  }
  void remove(const Tagged& entry) {
    Bucket& bucket = bucket_of(entry.tag);
    bucket.unlink(entry, bucket.first == &entry ? nullptr : entry.previous);
    --size_;
  }

  /// Up to `most` of them. Those with equal tags are in order.
  std::vector<Tagged*> entries(std::size_t most = SIZE_MAX) const;

 private:
  static constexpr std::size_t kLongestList = 16;

  struct Bucket {
    void append(Tagged& entry) {
      entry.next = nullptr;
      entry.previous = last;
      (last != nullptr ? last->next : first) = &entry;
      last = &entry;
    }
    void unlink(const Tagged& entry, Tagged* previous) {
      (previous != nullptr ? previous->next : first) = entry.next;
      if (last == &entry) {
        last = previous;
      } else if (previous != nullptr) {
        entry.next->previous = previous;
      }
    }

    Tagged* first = nullptr;
    Tagged* last = nullptr;
  };

  Bucket& bucket_of(const Tag& tag) { return buckets_.empty() ? list_ : hashed_bucket_of(tag); }

  Bucket& hashed_bucket_of(const Tag& tag);
  void grow();

  Bucket list_;
  std::size_t size_ = 0;
  std::vector<Bucket> buckets_;  ///< None, or a power of two.
};

}  // namespace amulet::detail
