// The cached routes of sections that travel by a strategy: which members each PE has.
//
// A section's first multicast carries each PE's members, and leaves nothing behind. The second has
// the PEs keep them, and later ones carry only a number. When the caller learns that a member has
// moved, it withdraws that route and starts another. Nothing ever waits for an answer.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "amulet/runtime/collectives/requests.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

class SectionPlans final : public Service {
 public:
  struct Plan {
    std::uint64_t number = 0;  ///< 0 until the PEs are asked to keep it.
    std::uint64_t uses = 0;    ///< Under that number.
    std::vector<int> pes;
    std::vector<std::vector<std::byte>> notes;  ///< The members on each, packed.

    std::weak_ptr<const std::vector<Key>> keys;
    std::vector<int> places;  ///< Of each key.
    std::uint64_t last_used = 0;
  };

  explicit SectionPlans(Pe& pe) : pe_(pe) {}

  /// At the caller: counts one use. It needs its notes unless `uses` is over 1.
  const Plan& plan(const Collection& collection, const SharedKeys& keys);

  /// At a member's PE. `note` is empty if the plan should be here already. If it is not, the result
  /// is null, and `message` is run again when it has come.
  SharedKeys members(int caller, std::uint64_t number, Bytes note, const Message& message);
  /// The caller has used the plan `uses` times, and never will again.
  void withdrawn(int caller, std::uint64_t number, std::uint64_t uses);

 private:
  struct CachedMembers {
    SharedKeys keys;
    std::int64_t uses_left = 0;  ///< Negative until it is withdrawn.
    MessageStore early;
  };

  void withdraw(Plan& plan);
  void make_room();

  Pe& pe_;
  std::map<const void*, Plan> plans_;
  std::map<std::pair<int, std::uint64_t>, CachedMembers> cached_;
  std::uint64_t clock_ = 0;
};

}  // namespace amulet::detail
