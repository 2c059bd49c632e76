// How the answers to a call on a section gather: on a member's PE, on the way, and at the caller.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "amulet/runtime/collectives/fanout.hpp"
#include "amulet/runtime/objects/strategy_layer.hpp"

namespace amulet::detail {

/// Names a multicast that travels by a strategy: its caller's PE, and a serial from 1.
using MulticastId = std::pair<int, std::uint64_t>;

/// The caller's side: an address for the answers of `members`, after which `reply` gets the result.
/// `on_done` may be empty.
Reply gather_answers(Payload payload, const Reply& reply, std::uint64_t members,
                     std::function<void()> on_done);

/// Combines the answers of this PE and of those that a multicast reached through it.
class Junctions final : public Service {
 public:
  explicit Junctions(Pe& pe) : pe_(pe) {}

  /// Without a strategy: an address for the answers of `members`, which go on to `gatherer` as one.
  Reply combine_for(const Reply& gatherer, std::uint64_t members);

  MulticastId start() { return {pe_.rank, ++started_}; }
  void expect(const MulticastId& multicast_id, const Upstream& upstream) {
    open_[multicast_id].upstream = upstream;
  }
  void add(const MulticastId& multicast_id, const Reply& gatherer, PartialResult gathered,
           int answers);

 private:
  class Combiner;

  struct Junction {
    Upstream upstream{.answers = 0};
    int answers = 0;
    Reply gatherer;
    PartialResult gathered;
  };

  void prepare_report() override;

  Pe& pe_;
  std::map<MulticastId, Junction> open_;
  std::uint64_t started_ = 0;
  std::map<std::uint64_t, Combiner*> combiners_;  ///< By serial.
  bool is_reporting_ = false;                     ///< Answers are no longer held back.
};

class MulticastVisits final : public Service {
 public:
  explicit MulticastVisits(Pe& pe);
  ~MulticastVisits() override;

  /// One multicast's stay on this PE, which ends with the last coroutine that it starts. It counts
  /// as running until the caller ends one frame. Null without a `gatherer`.
  Answers* begin(const Reply& gatherer, const MulticastId& multicast_id = {});

 private:
  class Visit;

  void prepare_report() override;

  boost::unordered_flat_map<Visit*, std::unique_ptr<Visit>> open_;
};

}  // namespace amulet::detail
