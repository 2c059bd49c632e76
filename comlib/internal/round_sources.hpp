// The sources of a route whose home is this PE, and how many rounds each has ended.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "amulet/comlib/internal/instance.hpp"
#include "amulet/runtime/objects/collection.hpp"

namespace amulet::detail {

class RoundSources {
 public:
  explicit RoundSources(Instance& instance) : instance_(instance) {}

  /// Null if it has been destroyed, or has yet to come.
  Collection* collection() const;
  /// Throws unless `object`, which has called `verb`, is a source.
  void expect_source(const Object* object, const char* verb) const;
  bool is_live(const Key& key) const;
  std::vector<Key> live_here() const;

  /// The rounds that all of them have ended.
  std::uint64_t ended() const { return ended_; }
  std::uint64_t ended_by(const Key& key) const;
  /// The most rounds that any has ended.
  std::uint64_t furthest() const;
  bool is_between_rounds() const { return ahead_.empty(); }

  /// Returns the round that it has ended.
  std::uint64_t count_end(const Key& key);
  /// Whether `end_next` may succeed.
  bool none_is_missing() const { return missing_.empty(); }
  /// Adds one to `ended`, if that round has begun and no source is missing. Elsewhere, `begun`
  /// rounds have.
  bool end_next(std::uint64_t begun);
  /// Some may have gone.
  void review();
  /// As last seen.
  bool has_any() const { return has_any_; }
  /// Whether this PE has been seen without a source, though it has had one or may get one. It must
  /// then be told of every round, as a newcomer joins the one that its home is in.
  bool has_been_vacant() const { return has_been_vacant_; }

  /// Each source, once for each round after the first `rounds` that it has ended.
  std::vector<Key> ends_after(std::uint64_t rounds) const;
  /// "Tile[3] and 2 more", or nothing if none is missing from a round that has begun.
  std::optional<std::string> name_missing() const;

 private:
  void note_live(bool any);

  Instance& instance_;
  boost::unordered_flat_map<Key, std::uint64_t> ahead_;  ///< By source, in rounds after `ended_`.
  boost::unordered_flat_set<Key> missing_;
  std::uint64_t ended_ = 0;
  bool has_any_ = false;
  bool has_been_vacant_ = false;
  bool is_never_home_ = false;
};

}  // namespace amulet::detail
