// What the typed proxies ask of the tagged collectives.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "amulet/runtime/collectives/requests.hpp"
#include "amulet/runtime/objects/tag.hpp"

namespace amulet::detail {

struct Tally;

struct TaggedCollective {
  enum class Kind : std::uint64_t { allreduce, scan };

  Kind kind = Kind::allreduce;
  Tag tag;

  /// "scan(Tag{4, 2})".
  std::string describe() const;
  friend bool operator==(const TaggedCollective&, const TaggedCollective&) = default;
};

/// A member's future. That of a scan holds the identity, in case its member is the first.
template <class V>
class TaggedState final : public RemoteState<V> {
 public:
  explicit TaggedState(const TaggedCollective& collective)
      : RemoteState<V>("a tagged collective"), collective_(collective) {}

  const TaggedCollective& collective() const { return collective_; }
  std::string describe() const override { return collective_.describe(); }

  static void set_identity(FutureBase& state) {
    auto& self = static_cast<TaggedState&>(state);
    if (self.identity) self.set(std::move(*self.identity));
  }

  std::optional<Storable<V>> identity;

 private:
  TaggedCollective collective_;
};

/// The members that take part: with no keys, all those of `member`'s collection.
struct Team {
  Object& member;  ///< The caller.
  const SharedKeys* keys = nullptr;
  std::uint64_t position = 0;  ///< Of the caller, for a scan.
};

/// The running object, as one of a section of `collection`. Throws unless it is one.
Object& section_member(std::uint64_t collection, const SharedKeys& keys,
                       const TaggedCollective& collective);
/// The running object, as one of its whole collection. Throws unless that has an index order.
Team ordered_team(const TaggedCollective& collective);
[[noreturn]] void reject_scan_without_identity(const TaggedCollective& collective);

/// Has each collection keep a Census. It must run before the job starts, and returns true.
bool note_tagged_collectives();
/// Naming this in a template that a program instantiates makes that call.
template <class>
inline const bool uses_tagged_collectives = note_tagged_collectives();

/// One member's part in a tagged collective. The caller adds the value to `gathered()`, or calls
/// `fail`, and then calls `wait`.
class TaggedContribution {
 public:
  /// `kind` is that of the value's Partial, or null for no value. Throws if the member has joined.
  TaggedContribution(const Team& team, const TaggedCollective& collective, const Handler* kind);

  PartialResult& gathered() const { return *gathered_; }
  /// Every member is to get the exception that is being handled.
  void fail() const;
  /// For a scan, `set_identity` completes the first member's future.
  void wait(FutureBase& future, void (*set_identity)(FutureBase&) = nullptr);

 private:
  const Team& team_;
  Hold hold_;
  Tally* tally_;
  PartialResult* gathered_;
  PartialResult own_;  ///< A scan keeps each member's value apart.
};

}  // namespace amulet::detail
