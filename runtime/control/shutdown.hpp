// Ends the job in order: every PE halts, all output arrives, and only then do they leave.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

struct Outcome {
  int code = 0;
  std::string error;  ///< Empty unless the runtime ended the job.

  /// The first failure stands, even against an earlier success.
  void merge(const Outcome& other) {
    if (error.empty() && (code == 0 || !other.error.empty()) && other.code != 0) *this = other;
  }
};

class Shutdown final : public Service {
 public:
  explicit Shutdown(Pe& pe) : pe_(pe) {}

  /// No further method starts on this PE, and soon on none.
  void request(int code, std::string error = {});
  /// Ends this run of the machine but not the job. Called on PE 0, when the job is quiet.
  void pause();
  /// Set, alike on every PE, once the job has ended.
  const std::optional<Outcome>& outcome() const { return final_; }

  /// Called while this PE is halted and idle. Returns the time by which to call it again.
  Duration rest();
  /// Called on PE 0 as output arrives. The job ends once every PE has halted and no output is due.
  void leave_if_ready();

 private:
  /// What a halted subtree reports.
  struct Halted {
    Outcome outcome;
    std::uint64_t output_pieces = 0;  ///< Sent to PE 0 since the job started.

    void merge(const Halted& other) {
      outcome.merge(other.outcome);
      output_pieces += other.output_pieces;
    }
  };

  void halt_all();
  Halted halt();
  void roll_call(int caller);
  void present(int pe);
  void leave(const std::optional<Outcome>& outcome);

  Pe& pe_;
  Outcome outcome_;  ///< Of this PE's requests. PE 0 adds the others' once all have halted.
  std::optional<Outcome> final_;
  bool root_knows_ = false;  ///< PE 0 has been asked to halt the job, or is doing so.
  /// If the job has not ended by then, this PE finds out for the watchdog who is holding it up.
  Duration roll_call_at_ = Duration::max();

  // On PE 0 only.
  bool sweep_started_ = false;
  std::optional<std::uint64_t> output_due_;  ///< Set once every PE has halted.
};

}  // namespace amulet::detail
