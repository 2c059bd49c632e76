// Finds out when nothing is left to run, and decides what that means.
//
// A wave is a sweep from PE 0 that each PE answers only when it is idle. Two waves in a row with
// the same totals, and as many messages run as sent, prove that the job is quiet. Waiters stay on
// their PEs, and the waves count them.
#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <optional>

#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// Who waits for quiet. Each quiet moment serves only the first purpose that has waiters.
enum class Quiet : std::uint8_t { checkpoint, program };

Future<void> await_quiet(Quiet purpose, const char* verb);
/// Waits as a checkpoint does, and gives the number of frames that were live at that moment, the
/// caller's too.
Future<std::uint64_t> count_frames_when_quiet(const char* verb);

/// One process's task has returned. When all have, quiet ends the run.
void announce_task_done();

/// Work in flight that is no message. Each kind holds off the program's quiet.
struct OutsideCounts {
  bool any() const { return *this != OutsideCounts{}; }
  bool holds_off_checkpoint() const { return offloads + mpi_calls != 0; }
  bool may_end_by_itself() const { return offloads + waits != 0; }
  friend bool operator==(const OutsideCounts&, const OutsideCounts&) = default;

  std::uint64_t offloads = 0;
  std::uint64_t waits = 0;      ///< For a predicate, or for a thread of the user's.
  std::uint64_t mpi_calls = 0;  ///< Those of `with_mpi` that wait for other processes.
};

struct WaveCounts {
  Traffic traffic;
  OutsideCounts outside;
  std::array<std::uint64_t, 2> waiters{};  ///< By purpose.
  std::uint64_t tasks_done = 0;            ///< Since the job started.
  std::uint64_t sleepers = 0;              ///< PEs with an alarm set.
  std::uint64_t frames = 0;                ///< Counted only while a checkpoint waits.

  void merge(const WaveCounts& other);
  friend bool operator==(const WaveCounts&, const WaveCounts&) = default;
};

class Quiescence final : public Service, Deferred {
 public:
  explicit Quiescence(Pe& pe);

  /// Called while the PE is idle. Returns the time of the next call.
  Duration watch_for_deadlock();

  void add_waiter(Quiet purpose, const Reply& reply);
  void count_task_done();

  using OutsideKind = std::uint64_t OutsideCounts::*;
  void begin_outside(OutsideKind kind) { ++(outside_.*kind); }
  void end_outside(OutsideKind kind);

 private:
  struct Waiter {
    Reply reply;
    std::uint64_t after_wave;  ///< The last that had counted this PE when it came.
  };

  void ask_for_waves();
  void begin_wave();
  void run() override;
  void drain_services();
  WaveCounts count(std::uint64_t wave, bool with_frames);
  void conclude(const WaveCounts& counts);
  bool serve_waiters(const WaveCounts& counts);
  void wake_waiters(Quiet purpose, std::uint64_t wave, std::uint64_t frames);

  Pe& pe_;
  std::array<std::list<Waiter>, 2> waiters_;  ///< By purpose.
  std::uint64_t tasks_done_ = 0;
  std::uint64_t last_wave_ = 0;  ///< That has counted this PE.
  bool has_asked_ = false;       ///< For waves, since then.
  OutsideCounts outside_;
  bool outside_counted_ = false;  ///< A wave has found some, and PE 0 may be resting on that.

  // On PE 0 only.
  bool wanted_ = false;       ///< Waves go on until they find the job quiet.
  bool in_wave_ = false;      ///< Or the next is about to start.
  bool drain_first_ = false;  ///< Before the next wave, services let go of what they hold back.
  std::optional<WaveCounts> previous_;
  std::uint64_t tasks_served_ = 0;
  bool report_prepared_ = false;
  Traffic traffic_seen_;
  Duration idle_since_{};
  Duration idle_delay_;  ///< How long PE 0 idles before a wave that nobody has asked for.
  Duration not_before_{};
};

}  // namespace amulet::detail
