// The three sweeps of the PE tree that end a job.
#include "amulet/runtime/control/shutdown.hpp"

#include <utility>

#include "amulet/runtime/control/output.hpp"
#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

void halt_subtree(Pe& pe, const Message& /*message*/) { pe.service<Shutdown>().halt(); }

void subtree_halted(Pe& pe, const Message& /*message*/, const Outcome& outcome,
                    std::uint64_t output_pieces) {
  pe.service<Shutdown>().add_halted(outcome, output_pieces);
}

void leave_run(Pe& pe, const Message& /*message*/, const std::optional<Outcome>& outcome) {
  pe.service<Shutdown>().leave(outcome);
}

}  // namespace

Shutdown::Shutdown(Pe& pe) : pe_(pe), tree_(tree_links(pe.topology(), 0, pe.rank)) {}

void Shutdown::request(int code, std::string error) {
  outcome_.merge({code, std::move(error)});
  pe_.scheduler.halt();
  if (!std::exchange(requested_, true) && !told_to_halt_) post_at_once<&halt_subtree>(pe_, 0);
}

void Shutdown::halt() {
  if (std::exchange(told_to_halt_, true)) return;
  pe_.scheduler.halt();
  for (const int child : tree_.children) post_at_once<&halt_subtree>(pe_, child);
  auto& output = pe_.service<Output>();
  output.flush();
  add_halted({}, output.pieces_sent());
}

void Shutdown::add_halted(const Outcome& outcome, std::uint64_t output_pieces) {
  outcome_.merge(outcome);
  output_pieces_ += output_pieces;
  if (++halted_ <= tree_.children.size()) return;
  if (pe_.rank == 0) return leave_if_ready();
  post_at_once<&subtree_halted>(pe_, tree_.parent, outcome_, output_pieces_);
}

void Shutdown::leave_if_ready() {
  const bool all_halted = halted_ > tree_.children.size();
  if (all_halted && pe_.service<Output>().pieces_received() == output_pieces_) leave(outcome_);
}

void Shutdown::pause() { leave(std::nullopt); }

void Shutdown::leave(const std::optional<Outcome>& outcome) {
  final_ = outcome;
  for (const int child : tree_.children) post_at_once<&leave_run>(pe_, child, outcome);
  pe_.scheduler.finish();
}

}  // namespace amulet::detail
