// The messages of the protocol of rounds. Rounds count from 1, and all counts of them only rise.
#pragma once

#include <cstdint>
#include <variant>

#include "amulet/comlib/strategy.hpp"
#include "amulet/runtime/control/scopes.hpp"
#include "amulet/runtime/messages/key.hpp"
#include "amulet/runtime/messages/reply.hpp"

namespace amulet::detail::round_note {

/// From a source that is away, to its home.
struct SourceEnded {
  Key source;
  std::uint64_t closed = 0;  ///< As far as the sender knew.
  Tickets tickets{};
  bool wants_answer = false;
};

/// The answer to that.
struct EndCounted {
  Key source;
};

/// From a source that is away and has called `round_done`, to its home.
struct SourceWaits {
  Key source;
  Reply reply;
};

/// Down the PE tree: somebody needs to know when so many rounds have finished.
struct Prompt {
  std::uint64_t asked = 0;
};

/// What each note up the tree says of its sender.
struct Status {
  std::uint64_t asked = 0;
  bool has_sources = false;
  bool unsteady = false;  ///< A PE of its subtree has been vacant.
};

/// Up the tree: every source of the subtree has ended so many rounds.
struct Ended {
  Status status;
  std::uint64_t rounds = 0;
  comlib::RoundSummary summary{};
};

/// Up the tree: a change in the receipts of the wave's epochs, issued less redeemed, modulo 2^64.
struct Count {
  Status status;
  std::uint64_t receipts = 0;
  bool is_first = false;      ///< The subtree's, in this wave. Only that one has the rest.
  bool waited = false;        ///< Some source is in `round_done`.
  std::uint64_t covered = 0;  ///< The rounds that had closed on each PE when it joined the wave.
  Tickets tickets{};
};

/// Down the tree, from PE 0.
struct News {
  std::uint64_t waves = 0;  ///< That have ended.
  std::uint64_t finished = 0;
  std::uint64_t closed = 0;
  std::uint64_t watched = 0;       ///< Each PE reports on so many rounds without a prompt.
  bool overdue = false;            ///< The first wave was under way when the job was checkpointed.
  comlib::RoundSummary summary{};  ///< Of the round that has closed.
};

using Any = std::variant<SourceEnded, EndCounted, SourceWaits, Prompt, Ended, Count, News>;

}  // namespace amulet::detail::round_note
