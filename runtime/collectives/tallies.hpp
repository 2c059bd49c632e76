// Combines the values of tagged collectives up a tree, and hands the results down again.
//
// A PE has a *tally* for each collective that is open there. It gathers the values of its own
// members and of its children in a *batch*, and sends that up once it expects no more. A member
// that comes later goes in another batch. Each batch is answered under its own number, so a result
// never meets the next use of its tag. docs/protocols.md has the invariants.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "amulet/runtime/collectives/ledger.hpp"
#include "amulet/runtime/collectives/scan_runs.hpp"
#include "amulet/runtime/collectives/section_trees.hpp"
#include "amulet/runtime/collectives/tagged.hpp"

namespace amulet::detail {

struct TallyKey {
  TaggedCollective collective;
  std::uint64_t collection = 0;
  std::uint64_t section = 0;  ///< The id of its tree, or 0 for the whole collection.
  std::int64_t node = 0;      ///< For a section, the PE of the node that the values are for.

  friend bool operator==(const TallyKey&, const TallyKey&) = default;
  friend std::size_t hash_value(const TallyKey& key) {
    return hash_bytes(std::as_bytes(std::span(&key, 1)));
  }
};

template <>
inline constexpr bool is_flat<TallyKey> = true;

struct TallyBatch {
  /// A member on this PE. It stays here, and its scope stays open, until it has the result.
  struct Waiter {
    Ref<FutureBase> future;
    Hold member;
    ScopeHold scope;
    void (*set_identity)(FutureBase&);
    std::size_t run;  ///< Its own among `runs`.
  };
  /// A batch of another PE's, which went into this one.
  struct Source {
    int pe;
    std::uint64_t batch;
    std::size_t first_run;
    std::size_t end_run;
  };

  /// Notes the operation and type of values that are added, and any mismatch as the error.
  void require(HandlerId of_values);
  void fail_with_current_exception();

  Tally* tally = nullptr;
  std::uint64_t number = 0;
  std::optional<HandlerId> kind;  ///< Of the values' Partial, or 0 for no value.
  Ledger ledger;                  ///< Its takers are the members whose values are in here.
  PartialResult gathered;         ///< Of a scan, only the error.
  ScanRuns runs;
  std::vector<Waiter> waiters;
  std::vector<Source> sources;
};

struct Tally {
  TallyKey key;
  Collection* whole = nullptr;          ///< Null for a section.
  std::vector<SectionTree::Node> path;  ///< For a section: from `key.node` to the root.
  TallyBatch* open = nullptr;           ///< The one that has not been sent, if any.
  bool listed = false;

  // These count all the batches that have not been answered.
  std::uint64_t members = 0;
  boost::unordered_flat_set<Object* const*> joined;  ///< The waiters' identities.
  std::vector<int> senders;                          ///< The PE of each source.
};

class Tallies final : public Service, Deferred {
 public:
  explicit Tallies(Pe& pe) : pe_(pe) {}

  Tally& find_or_add(const TallyKey& key, Collection* whole) {
    return recent_ != nullptr && recent_->key == key ? *recent_ : look_up(key, whole);
  }
  /// The batch for more values.
  TallyBatch& open_batch(Tally& tally) {
    return tally.open != nullptr ? *tally.open : add_batch(tally);
  }
  /// Values have been added. If they may be the last, they go on when the present handler returns.
  void note_added(Tally& tally) {
    if (!lacks_members(tally) || flushing_) touch(tally);
  }

  /// Looks at the tallies of a whole collection again, as its census has changed.
  void review(std::uint64_t collection);
  bool has_any(std::uint64_t collection) const;
  /// A collective of the whole collection whose result the member with this anchor has yet to get.
  const TallyKey* awaited_by(std::uint64_t collection, Object* const* anchor) const;

 private:
  /// What a batch is answered with, beside the result of an allreduce.
  struct Outcome {
    std::string error;
    std::vector<PackedPartial> prefixes;  ///< Of each run that the batch had.
  };

  Tally& look_up(const TallyKey& key, Collection* whole);
  TallyBatch& add_batch(Tally& tally);
  bool lacks_members(const Tally& tally) const {
    if (tally.whole != nullptr) return tally.joined.size() < tally.whole->residents().size();
    return tally.key.node == pe_.rank && tally.members < tally.path.front().members;
  }
  void touch(Tally& tally);
  void run() override;
  bool is_root(const Tally& tally) const;
  bool expects_more(const Tally& tally) const;
  void send_up(TallyBatch& batch);
  void conclude(TallyBatch& batch);
  /// `outcome` has a prefix for each of the batch's own runs.
  void answer(TallyBatch& batch, const Outcome& outcome, const Body& result);
  void recycle(TallyBatch& batch);
  std::string name_of(const TallyKey& key) const;

  static void tagged_values(Pe& pe, const Message& message);
  static void tagged_result(Pe& pe, const Message& message, Outcome outcome);

  void prepare_report() override;
  void report(std::vector<std::string>& lines) override;
  void expect_saveable() override;
  void close() override;

  Pe& pe_;
  boost::unordered_flat_map<TallyKey, std::unique_ptr<Tally>> tallies_;
  Tally* recent_ = nullptr;
  std::vector<Tally*> touched_;
  bool flushing_ = false;  ///< No batch waits for more, so that the roots can say who is missing.

  // Tallies and batches are used again, with their vectors' memory.
  std::vector<std::unique_ptr<Tally>> spare_tallies_;
  std::vector<std::unique_ptr<TallyBatch>> batches_;  ///< By number.
  std::vector<TallyBatch*> spare_batches_;
};

}  // namespace amulet::detail
