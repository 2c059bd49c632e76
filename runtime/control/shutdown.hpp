// Ends the job in order: every PE halts, all output arrives, and only then do they leave.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "amulet/runtime/control/pe_tree.hpp"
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
  explicit Shutdown(Pe& pe);

  /// No further method starts on this PE, and soon on none.
  void request(int code, std::string error = {});
  /// Ends this run of the machine but not the job. Called on PE 0, when the job is quiet.
  void pause();
  /// Set, alike on every PE, once the job has ended.
  const std::optional<Outcome>& outcome() const { return final_; }

  void halt();
  void add_halted(const Outcome& outcome, std::uint64_t output_pieces);
  void leave_if_ready();
  void leave(const std::optional<Outcome>& outcome);

 private:
  Pe& pe_;
  TreeLinks tree_;
  Outcome outcome_;
  std::optional<Outcome> final_;
  std::uint64_t output_pieces_ = 0;
  std::size_t halted_ = 0;  ///< Of this PE and its children.
  bool requested_ = false;
  bool told_to_halt_ = false;
};

}  // namespace amulet::detail
