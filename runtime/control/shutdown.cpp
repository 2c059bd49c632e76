// The sweep that halts every PE, and the broadcast that lets them leave.
#include "amulet/runtime/control/shutdown.hpp"

#include <utility>

#include "amulet/runtime/control/output.hpp"
#include "amulet/runtime/control/sweep.hpp"

namespace amulet::detail {

void Shutdown::request(int code, std::string error) {
  outcome_.merge({code, std::move(error)});
  pe_.scheduler.halt();
  if (!std::exchange(root_knows_, true)) post_step<&Shutdown::halt_all>(pe_, 0, StepMode::at_once);
}

void Shutdown::halt_all() {
  if (std::exchange(sweep_started_, true)) return;
  start_sweep<&Shutdown::halt>(pe_, StepMode::at_once, {}, [this](const Halted& all) {
    outcome_.merge(all.outcome);
    output_due_ = all.output_pieces;
    leave_if_ready();
  });
}

Shutdown::Halted Shutdown::halt() {
  root_knows_ = true;
  pe_.scheduler.halt();
  auto& output = pe_.service<Output>();
  output.flush();
  return {outcome_, output.pieces_sent()};
}

void Shutdown::leave_if_ready() {
  if (!output_due_) return;
  const std::uint64_t received = pe_.service<Output>().pieces_received();
  invariant(received <= *output_due_, "a PE sends no output after it has halted");
  if (received == *output_due_)
    broadcast_step<&Shutdown::leave>(pe_, StepMode::at_once, {outcome_});
}

void Shutdown::pause() { broadcast_step<&Shutdown::leave>(pe_, StepMode::at_once, {std::nullopt}); }

void Shutdown::leave(const std::optional<Outcome>& outcome) {
  invariant(!outcome || pe_.scheduler.halted(), "a PE leaves an ended job only after halting");
  final_ = outcome;
  pe_.scheduler.finish();
}

}  // namespace amulet::detail
