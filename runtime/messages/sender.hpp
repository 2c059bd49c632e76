// The part of a PE's outbox that every send reads. Users' code inlines it, so that a message's size
// and layout are constants.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "amulet/runtime/machine/lane.hpp"

namespace amulet::detail {

class Collection;
class Directory;

/// The maps that are cheaper to compute than to look up, for keys that are numbers. The number is
/// turned into a fraction of 2^64, which is then scaled: two multiplications, and no division.
struct HomeFormula {
  /// Equal stretches of `count` numbers, on the first `pes` PEs.
  static HomeFormula stretches(std::uint64_t count, std::uint64_t pes) {
    return {2, static_cast<std::uint64_t>(((Wide{pes} << 63) + count - 1) / count)};
  }
  /// Number k on PE k * stride, modulo `pes`. It is exact for numbers under 2^64 / pes.
  static HomeFormula cycle(std::uint64_t stride, std::uint64_t pes) {
    return {(UINT64_MAX / (pes / stride)) + 1, pes};
  }

  explicit operator bool() const { return scale != 0; }
  [[gnu::always_inline]] int home_of(std::uint64_t number) const {
    return static_cast<int>((Wide{number * step} * scale) >> 64);
  }

  std::uint64_t step = 0;
  std::uint64_t scale = 0;

 private:
  __extension__ using Wide = unsigned __int128;
};

/// A filter of the keys that have moved. Each shares its bit with one key in 4,096.
class MovedKeys {
 public:
  [[gnu::always_inline]] bool may_hold(std::uint64_t code) const {
    return words_ != nullptr && ((*words_)[code / 64 % kWords] >> (code % 64) & 1) != 0;
  }
  void add(std::uint64_t code) {
    if (words_ == nullptr) words_ = std::make_unique<std::array<std::uint64_t, kWords>>();
    (*words_)[code / 64 % kWords] |= std::uint64_t{1} << (code % 64);
  }

 private:
  static constexpr std::size_t kWords = 64;

  std::unique_ptr<std::array<std::uint64_t, kWords>> words_;
};

/// What a send needs of a collection, copied so that it takes no chain of loads to reach.
struct KnownCollection {
  std::uint64_t id = 0;
  std::uint32_t alias = 0;
  HomeFormula formula;  ///< The directory's, or none if there is no alias.
  const MovedKeys* moved = nullptr;
  const Directory* directory = nullptr;
  Collection* collection = nullptr;
};

/// Totals for quiescence: the job is quiet only when the PEs' sums agree.
struct Traffic {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;

  friend bool operator==(const Traffic&, const Traffic&) = default;
};

/// The part of a ScopeShare that each of the scope's messages touches.
struct ScopeAccount {
  Ticket issuing;  ///< What the work that starts here carries.
  std::uint64_t issued = 0;
  Ticket redeeming;  ///< The last that was redeemed here.
  std::uint64_t redeemed = 0;
};

class Sender {
 public:
  /// Reasons for a send to do more than write its record, as bits.
  enum Attention : std::uint32_t {
    kCounting = 1,    ///< Observers want to be told of it, by `note_opened`.
    kAddressing = 2,  ///< Observers want to know its object.
    kMarking = 4,     ///< Observers may mark it, or it may be shuffled.
    kFlushing = 8,    ///< Bundles may have to leave after it.
    kPacking = 16,    ///< It comes from inside a pup, while another message is open.
    kInScope = 32,    ///< It needs a ticket.
    kNoPe = 64,       ///< The thread is running no PE, so it is an error.
  };

  Sender() = default;
  constexpr explicit Sender(Attention reason) : attention_(reason) {}

  std::uint32_t attention() const { return attention_; }
  const Traffic& traffic() const { return traffic_; }

  /// That of the code that is running, or null.
  ScopeAccount* scope() const { return scope_; }
  /// Returns the one before, for `return_to_scope`.
  [[gnu::always_inline]] ScopeAccount* enter_scope(ScopeAccount& scope) {
    attention_ |= kInScope;
    return std::exchange(scope_, &scope);
  }
  [[gnu::always_inline]] void return_to_scope(ScopeAccount* outer) {
    scope_ = outer;
    if (outer == nullptr) attention_ &= ~kInScope;
  }
  /// The running code's scope, if it has one, lasts until the result has been redeemed `count`
  /// times.
  Ticket issue(std::uint64_t count = 1) {
    if (scope_ == nullptr) return {};
    scope_->issued += count;
    return scope_->issuing;
  }

  /// Starts a message with a short header in the lane to PE `to`, and counts it as sent. It makes
  /// no call, and fails if the lane is not at hand with room. It ignores `attention`. `Flags` may
  /// be kScoped, to give the message a ticket.
  template <std::uint64_t Flags = 0>
  [[gnu::always_inline]] Opening try_open_short(int to, const Message& front, std::size_t size) {
    Lane& lane = recent_lanes_->of(to);
    return lane.peer == to ? try_record<Flags>(lane, front, size) : Opening{};
  }

  /// The same in a strategy's lane, which may take less than a port's does.
  template <std::uint64_t Flags>
  [[gnu::always_inline]] Opening try_open_in(Lane& lane, const Message& front, std::size_t size) {
    const std::size_t room = record::body_offset_as<Flags>(front) + size;
    if (room > lane.largest || !lane.fits(room)) return {};
    return start_record<Flags>(lane, front, size);
  }

  /// It is tried first, so the processor can go on to use it before it has compared the ids.
  KnownCollection last_collection;

 protected:
  template <std::uint64_t Flags>
  [[gnu::always_inline]] Opening try_record(Lane& lane, const Message& front, std::size_t size) {
    const std::size_t room = record::body_offset_as<Flags>(front) + size;
    // No lane's `largest` is under kInlineBytes.
    if ((room > kInlineBytes && room > lane.largest) || !lane.fits(room)) [[unlikely]] {
      return {};
    }
    return start_record<Flags>(lane, front, size);
  }

  template <std::uint64_t Flags>
  [[gnu::always_inline]] Opening start_record(Lane& lane, Message front, std::size_t size) {
    std::byte* start = lane.cursor;
    ++traffic_.sent;
    if constexpr ((Flags & record::kScoped) != 0) {
      front.ticket.scope = scope_->issuing.scope;
      front.ticket.generation = scope_->issuing.generation;
      ++scope_->issued;
    }
    lane.open_word = record::write_front_as<Flags>(start, front, size);
    return {&lane, start + record::body_offset_as<Flags>(front)};
  }

  Traffic traffic_;
  std::uint32_t attention_ = 0;
  const RecentLanes* recent_lanes_ = nullptr;
  ScopeAccount* scope_ = nullptr;
};

/// Stands in for a PE's, so that a send need not test for null.
[[gnu::visibility("default")]] inline constinit Sender no_sender(Sender::kNoPe);
/// That of the PE that this thread is running.
[[gnu::visibility("default")]] inline constinit thread_local Sender* current_sender = &no_sender;

}  // namespace amulet::detail
