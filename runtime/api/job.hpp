// A running job, as one process sees it: its machine, and a Pe for each of its PEs.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "amulet/runtime/api/settings.hpp"
#include "amulet/runtime/api/used_ids.hpp"
#include "amulet/runtime/control/crash.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/process/helper_threads.hpp"
#include "amulet/runtime/process/loop_sharing.hpp"

namespace amulet::detail {

class Job {
 public:
  enum class Start : std::uint8_t { on_first_pe, in_each_process };

  /// Collective, as is the destructor.
  explicit Job(Settings settings);
  ~Job();

  /// Calls `start` as "main", and runs until the job ends or pauses. Returns how it ended, if it
  /// did.
  std::optional<Outcome> run(Start where, const std::function<void()>& start);

  /// Collective, once. Lets the extensions write what they have gathered.
  Outcome finish(Outcome outcome);
  /// Both of the above, for a whole program.
  Outcome run_to_end(const std::function<void()>& start);

  /// The job's error, if it took so long to end that the error was printed meanwhile.
  const std::string& printed_error() const { return printed_error_; }

  Machine& machine() const { return *machine_; }
  bool is_first_process() const { return machine_->first_pe() == 0; }

 private:
  void equip(Pe& pe, const UsedIds& used) const;
  void end_offloads(const Outcome& outcome);

  HandlerNumbering handlers_;
  CrashReports crash_reports_;  ///< Before MPI starts, which would add handlers of its own.
  Settings settings_;
  Watchdog watchdog_;
  std::string printed_error_;
  std::unique_ptr<Machine> machine_;
  std::optional<HelperThreads> helpers_;
  std::optional<LoopSharing> loops_;
  std::deque<Process> processes_;  ///< More than one only when simulated.
  std::vector<std::unique_ptr<Pe>> pes_;
};

}  // namespace amulet::detail
