// Hashing and growth of a tag table.
#include "amulet/runtime/objects/tag_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "amulet/runtime/messages/handlers.hpp"

namespace amulet::detail {

std::size_t TagParts::hash(const Tag& tag) {
  return hash_bytes(std::as_bytes(std::span(tag.parts_)));
}

std::string TagParts::describe(const Tag& tag) {
  const std::span used(tag.parts_.begin(), std::ranges::find(tag.parts_, Tag::kUnused));
  return used.size() == 1 ? std::to_string(used[0]) : fmt::format("({})", fmt::join(used, ", "));
}

void TagTable::push_front(Tagged& entry) {
  Bucket& bucket = bucket_of(entry.tag);
  entry.next = bucket.first;
  bucket.first = &entry;
  if (bucket.last == nullptr) bucket.last = &entry;
  ++size_;
}

std::vector<Tagged*> TagTable::entries() const {
  std::vector<Tagged*> all;
  for (const Bucket& bucket : buckets_.empty() ? std::span(&list_, 1) : std::span(buckets_)) {
    for (Tagged* entry = bucket.first; entry != nullptr; entry = entry->next) all.push_back(entry);
  }
  return all;
}

void TagTable::grow() {
  const std::vector<Tagged*> all = entries();
  list_ = {};
  buckets_.assign(size_, {});
  for (Tagged* entry : all) bucket_of(entry->tag).append(*entry);
}

}  // namespace amulet::detail
