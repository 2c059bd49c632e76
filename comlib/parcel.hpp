// Parcel: a packed message and the PEs that it is for, as a strategy sees it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "amulet/runtime/machine/message.hpp"

namespace amulet::detail {

/// A list of PEs, stored as arithmetic runs so that "everyone" takes a few bytes.
struct PeList {
  struct Run {
    int start = 0;
    int stride = 1;
    int count = 0;
  };

  /// `note` must be null for all of them or for none.
  void add(int pe, const Bytes* note);
  void add(const Run& run);
  /// Calls `visit(pe, note)` in order.
  void each(const auto& visit) const {
    const Bytes* note = notes.empty() ? nullptr : notes.data();
    for (std::size_t i = 0; i <= more.size(); ++i) {
      const Run& run = i == 0 ? first : more[i - 1];
      for (int k = 0; k < run.count; ++k) {
        visit(run.start + (k * run.stride), note == nullptr ? nullptr : note++);
      }
    }
  }
  /// Adds `count` of `other`'s, from position `from`.
  void add_slice(const PeList& other, int from, int count);
  /// Its position, or -1.
  int find(int pe) const;
  /// The PE at a position, which is less than `size`.
  int at(int position) const;

  int size = 0;
  Run first;
  std::vector<Run> more;
  std::vector<Bytes> notes;  ///< What only that PE needs, if anything.
};

/// All of a parcel but its destinations.
struct Envelope {
  static constexpr std::uint8_t kInRound = 1;
  static constexpr std::uint8_t kCounted = 2;  ///< Its delivery redeems a receipt.
  static constexpr std::uint8_t kGathers = 4;
  static constexpr int kEpochShift = 3;  ///< Two bits: its receipt's epoch.

  Message message;  ///< Its `from` is the origin.
  int upstream = -1;
  std::uint8_t flags = 0;
  bool arriving = false;  ///< Its bytes last until the transmission that brought it is done with.
};

}  // namespace amulet::detail

namespace amulet::comlib {

/// It borrows its bytes, which last until the strategy returns. To hold one, put it in a Bundle.
class Parcel {
 public:
  Parcel() = default;
  Parcel(const detail::Envelope& envelope, detail::PeList pes)
      : envelope_(envelope), pes_(std::move(pes)) {}

  /// The PE where it was submitted.
  int origin() const { return envelope_.message.from; }
  int priority() const { return envelope_.message.priority; }
  /// In bytes.
  std::size_t size() const { return envelope_.message.size(); }
  /// Whether it may be held until its round closes.
  bool in_round() const { return (envelope_.flags & detail::Envelope::kInRound) != 0; }

  /// The number of PEs that it is for. They start in rising order from the origin, wrapping round.
  int count() const { return pes_.size; }
  int first_destination() const { return pes_.first.start; }
  std::vector<int> destinations() const;

  /// The same message for `count` of its destinations, from position `from`.
  Parcel slice(int from, int count) const;
  /// Groups its destinations by `hop_of(pe)`, and calls `visit(hop, parcel)` for each group.
  void split(const auto& hop_of, const auto& visit) const {
    if (count() == 1) {
      visit(hop_of(first_destination()), *this);
    } else {
      for (const auto& [hop, part] : groups(hop_of)) visit(hop, part);
    }
  }

  /// Its packed arguments, in one or more pieces, for a strategy that cuts or transforms them.
  std::vector<SharedBytes> payload() const;
  /// The same with other `pieces`, which it borrows. Only the original ones can be delivered.
  Parcel with_payload(std::span<const SharedBytes> pieces) const;

  friend const detail::Envelope& envelope_of(const Parcel& parcel) { return parcel.envelope_; }
  friend const detail::PeList& pes_of(const Parcel& parcel) { return parcel.pes_; }

 private:
  std::vector<std::pair<int, Parcel>> groups(const std::function<int(int)>& hop_of) const;

  detail::Envelope envelope_;
  detail::PeList pes_;
};

/// `slices` end to end. It copies nothing if they already lie so in one buffer.
SharedBytes join(std::span<const SharedBytes> slices);

}  // namespace amulet::comlib
