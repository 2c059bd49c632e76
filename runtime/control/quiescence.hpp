// Finds out when nothing is left to run, and decides what that means.
//
// PE 0 sends waves down the PE tree, and a PE answers only when it is idle. Two waves in a row with
// the same totals, and as many messages run as sent, prove that the job is quiet.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// Who waits for quiet. Each time it comes, only the first of these that has waiters is served.
enum class Quiet : std::uint8_t { checkpoint, program };

Future<void> await_quiet(Quiet purpose, const char* verb);
/// Waits as a checkpoint does, and gives the number of frames that were live at that moment, the
/// caller's too; or 0 if they were not counted, and it must ask again.
Future<std::uint64_t> count_frames_when_quiet(const char* verb);

/// Tells PE 0 that one process's task has returned. When all have, quiet ends the run.
void announce_task_done();

struct WaveCounts {
  Traffic traffic;
  std::uint64_t sleepers = 0;  ///< PEs with an alarm set.
  std::uint64_t frames = 0;    ///< Counted only while a checkpoint waits.

  friend bool operator==(const WaveCounts&, const WaveCounts&) = default;
};

class Quiescence final : public Service, Deferred {
 public:
  explicit Quiescence(Pe& pe);

  /// Called while the PE is idle. Returns when to call it again.
  Duration watch_for_deadlock();

  void add_waiter(Quiet purpose, const Reply& reply);
  void count_task_done();
  void begin_wave(bool drain, bool count_frames = false);
  void add_answer(const WaveCounts& counts);

 private:
  void run() override;
  void conclude(const WaveCounts& counts);
  bool serve_waiters(const WaveCounts& counts);
  bool wanted() const;

  Pe& pe_;
  TreeLinks tree_;
  WaveCounts gathered_;
  std::size_t answers_due_ = 0;
  bool in_wave_ = false;
  bool counts_frames_ = false;

  // On PE 0 only.
  std::array<std::vector<Reply>, 2> waiters_;
  std::optional<WaveCounts> previous_;
  int tasks_done_ = 0;
  bool report_prepared_ = false;
  Traffic traffic_seen_;
  Duration idle_since_{};
  Duration patience_;
};

}  // namespace amulet::detail
