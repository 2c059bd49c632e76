// Who a collection's members are, for its tagged collectives, which have no rounds to count them
// by.
//
// The root keeps a Ledger of all time: it expects the first members and those inserted from
// outside, and each member that ends pays for itself and books all that it has inserted. The
// members that join a tagged collective pay likewise, so it is complete when the two ledgers
// balance.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "amulet/runtime/collectives/ledger.hpp"
#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

class Census final : Deferred {
 public:
  /// Whether the program has a tagged collective of a whole array or group.
  static bool is_needed();
  /// What a member adds to a ledger, when it joins or ends.
  static StreamPosition payment_of(const Lineage& lineage) {
    return {.generation = lineage.generation, .inserts = lineage.children};
  }

  Census(Collection& collection, const TreeLinks& tree);

  /// At the root.
  void expect(std::uint64_t members) { ledger_.expect(members); }
  /// At the root: whether the members that have paid `joined` are all there are.
  bool is_complete(Ledger joined) const;
  std::uint64_t missing_from(Ledger joined) const;

  /// Returns their generation. Throws if `parent` waits in a tagged collective, having paid it.
  std::uint32_t add_children(Object& parent, std::uint64_t count);
  void resign(const Lineage& lineage, const Anchor& anchor);
  /// A member has gone, or the first has come.
  void note_change() { collection_.pe.scheduler.eventually(*this); }
  /// Members here have had a tagged collective's result.
  void note_result() {
    if (!resigning_.empty()) note_change();
  }

  /// Whether the subtree of the tree's `child`th child has no members. Until it says so, it is
  /// taken to have some.
  bool is_vacant(std::size_t child) const { return children_[child].is_vacant; }

  const TreeLinks& tree;

 private:
  struct Subtree {
    std::uint64_t serial = 0;  ///< Of its latest word, as messages may overtake each other.
    bool is_vacant = false;
  };

  void run() override;
  static void census_update(Pe& pe, const Message& message, int child, const Subtree& subtree,
                            const Ledger& resignations);

  Collection& collection_;
  /// Except at the root, the resignations that have not been passed up.
  Ledger ledger_;
  /// A member that ends while it waits for a result has paid that collective, so it resigns later.
  std::vector<std::pair<Lineage, Anchor>> resigning_;
  std::vector<Subtree> children_;
  Subtree told_;  ///< What the parent was last told of this PE's subtree.
};

}  // namespace amulet::detail
