// Sends a step down the PE tree, and its reports back up.
#include "amulet/runtime/checkpoint/steps.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/messages/reply.hpp"

namespace amulet::detail {
namespace {

constexpr std::size_t kMostProblems = 8;

/// Collects the reports of one PE and its children. It is addressed as a future.
class StepGatherer final : public FutureState<void> {
 public:
  StepGatherer(const Reply& parent, std::size_t due)
      : FutureState("a checkpoint"), parent_(parent), due_(due) {}

  void accept(const Body& body, bool /*last_use*/) override {
    auto report = unpack<StepReport>(body.bytes);
    gathered_.merge(report);
    if (--due_ != 0) return;
    emit(parent_, gathered_);
    set();
  }

 private:
  Reply parent_;
  std::size_t due_;
  StepReport gathered_;
};

void checkpoint_step(Pe& pe, const Message& message, HandlerId step, int root,
                     const Reply& parent) {
  const std::vector<int> children = tree_links(pe.topology(), root, pe.rank).children;
  const Reply gatherer = expect_reply(*new StepGatherer(parent, children.size() + 1));
  post_each<&checkpoint_step>(pe, children, message, step, root, gatherer);
  pe.port.flush();  // The children work while this PE does.
  StepReport report;
  try {
    handler_with_id(step).as<Step>()(pe, message.body.bytes, report);
  } catch (...) {
    report.add_problem(explain(std::current_exception()));
  }
  emit(gatherer, report);
}

}  // namespace

void StepReport::add_problem(std::string problem) {
  if (std::ranges::find(problems, problem) != problems.end()) return;
  if (problems.size() == kMostProblems) {
    ++problems_left_out;
  } else {
    problems.push_back(std::move(problem));
  }
}

void StepReport::merge(StepReport& other) {
  for (std::string& problem : other.problems) add_problem(std::move(problem));
  problems_left_out += other.problems_left_out;
  stop_requested |= other.stop_requested;
  stored::Counters& counters = manifest.counters;
  counters.collections = std::max(counters.collections, other.manifest.counters.collections);
  counters.chares = std::max(counters.chares, other.manifest.counters.chares);
  manifest.parts.insert(manifest.parts.end(), other.manifest.parts.begin(),
                        other.manifest.parts.end());
  manifest.collections.merge(other.manifest.collections);
  for (const auto& [id, members] : other.manifest.members) {
    for (const auto& [round, count] : members) manifest.members[id][round] += count;
  }
}

Task<StepReport> run_step(const Handler& step, stored::Octets order) {
  Pe& pe = this_pe();
  Expectation<StepReport> expected = expect<StepReport>("a checkpoint");
  post<&checkpoint_step>(pe, pe.rank, {.body = {order}}, step.id, pe.rank, expected.reply);
  StepReport report = co_await expected.future;
  if (report.problems.empty()) co_return report;
  std::ranges::sort(report.problems);
  std::string text;
  for (const std::string& problem : report.problems) text += (text.empty() ? "" : "\n  ") + problem;
  if (report.problems_left_out != 0) {
    text += fmt::format("\n  and {} more", report.problems_left_out);
  }
  throw Error(text);
}

}  // namespace amulet::detail
