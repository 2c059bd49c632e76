// The sweep that halts every PE, and the broadcast that lets them leave.
#include "amulet/runtime/control/shutdown.hpp"

#include <ranges>
#include <utility>

#include "amulet/runtime/control/output.hpp"
#include "amulet/runtime/control/sweep.hpp"

namespace amulet::detail {

void Shutdown::request(int code, std::string error) {
  if (!error.empty() && !final_) {
    const bool is_real = !pe_.process.simulated;
    // Until it has called the roll, the PE that holds the job up may be this one.
    if (pe_.process.watchdog.start(error, is_real ? std::set{pe_.rank} : std::set<int>{}) &&
        is_real) {
      roll_call_at_ = pe_.transport.now() + std::chrono::seconds(1);
    }
  }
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

/// A stuck PE also keeps the sweep from its subtree, so this asks each PE directly.
Duration Shutdown::rest() {
  if (roll_call_at_ == Duration::max() || pe_.transport.now() < roll_call_at_) return roll_call_at_;
  const auto all = std::views::iota(0, pe_.num_pes);
  pe_.process.watchdog.await({all.begin(), all.end()});
  for (const int pe : all) post_step<&Shutdown::roll_call>(pe_, pe, StepMode::at_once, {pe_.rank});
  return roll_call_at_ = Duration::max();
}

void Shutdown::roll_call(int caller) {
  pe_.scheduler.halt();
  post_step<&Shutdown::present>(pe_, caller, StepMode::at_once, {pe_.rank});
}

void Shutdown::present(int pe) { pe_.process.watchdog.answered(pe); }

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
