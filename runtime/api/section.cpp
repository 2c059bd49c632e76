// A section's list of keys.
#include "amulet/runtime/api/section.hpp"

#include <algorithm>

namespace amulet::detail {

KeyList::KeyList() : KeyList(std::vector<Key>{}) {}

KeyList::KeyList(std::vector<Key> keys) {
  std::ranges::sort(keys);
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  keys_ = std::make_shared<const std::vector<Key>>(std::move(keys));
}

}  // namespace amulet::detail
