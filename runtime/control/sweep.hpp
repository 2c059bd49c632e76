// The sweep: a step runs on every PE, down the PE tree, and the results are merged on the way up.
//
// A step is a function `Result step(Pe&, Arguments...)`, or a member function of a Service. Its
// arguments and result must pack, and the result is void or has `merge`. No method is running while
// a step runs. docs/protocols.md has the invariants.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/tasks/future.hpp"

namespace amulet::detail {

/// How a step's messages travel. A step that throws in one of the last three modes ends the job.
enum class StepMode : std::uint8_t {
  ordinary,   ///< Quiescence waits for the messages.
  urgent,     ///< As `ordinary`, but the messages pass the work that is queued on a PE.
  control,    ///< The messages run on arrival, even on a halted PE, and quiescence ignores them.
  when_idle,  ///< As `control`. A sweep's step waits for the PE's children, and for the PE to idle.
  at_once,    ///< As `control`, and the messages pass whatever waits at the sender.
};

/// What went wrong on some PEs: the first few distinct texts, and a count of the rest.
struct Problems {
  static constexpr std::size_t kMostTexts = 8;

  bool is_full() const { return texts.size() == kMostTexts; }
  void add(std::string text);
  void merge(const Problems& other);
  /// Lists the texts, which are kept sorted.
  Error error() const;

  std::vector<std::string> texts;
  std::uint64_t left_out = 0;
};

/// Stands for the result of a step that returns void.
struct NoResult {
  void merge(const NoResult& /*other*/) {}
  void pup(auto& /*p*/) {}
};

template <class Function>
struct StepTraits;

template <class R, class... Parameters>
struct StepTraits<R (*)(Pe&, Parameters...)> {
  using Result = std::conditional_t<std::is_void_v<R>, NoResult, R>;
  using Arguments = std::tuple<std::remove_cvref_t<Parameters>...>;
  static Pe& receiver(Pe& pe) { return pe; }
};

template <class R, class S, class... Parameters>
struct StepTraits<R (S::*)(Parameters...)> : StepTraits<R (*)(Pe&, Parameters...)> {
  static S& receiver(Pe& pe) { return pe.service<S>(); }
};

template <auto Step>
using StepResult = typename StepTraits<decltype(Step)>::Result;
template <auto Step>
using StepArguments = typename StepTraits<decltype(Step)>::Arguments;

template <auto Step>
auto call_step(Pe& pe, StepArguments<Step>& arguments) {
  auto& receiver = StepTraits<decltype(Step)>::receiver(pe);
  return std::apply([&](auto&... each) { return std::invoke(Step, receiver, std::move(each)...); },
                    arguments);
}

template <auto Function, class... Fields>
void post_in_mode(Pe& pe, int to, StepMode mode, const Fields&... fields) {
  if (mode == StepMode::at_once) return post_at_once<Function>(pe, to, fields...);
  const int priority = mode == StepMode::urgent ? std::numeric_limits<int>::min() : 0;
  post<Function>(pe, to, {.control = mode >= StepMode::control, .priority = priority}, fields...);
}

struct SweepNode : Pooled, Deferred {
  virtual ~SweepNode() = default;
};

struct Sweeps final : Service {
  explicit Sweeps(Pe& pe) : pe(pe) {}

  /// This PE's children in the tree from `root`. Valid until a call with another root.
  const std::vector<int>& children(int root);

  Pe& pe;
  std::vector<std::unique_ptr<SweepNode>> open;  ///< Owned here, as a job may end during a sweep.
  int cached_root = -1;
  std::vector<int> cached_children;
};

/// One PE's part in one sweep. The PE's children answer to the address of this node.
template <auto Step>
class Sweep final : public SweepNode {
 public:
  /// What a subtree sends up.
  struct Answer {
    StepResult<Step> result{};
    Problems problems;
  };
  using Done = std::function<void(Answer&)>;

  /// Sweeps this PE's subtree of the tree from `root`, and gives the merged answer to `done`.
  static void open(Pe& pe, int root, StepMode mode, StepArguments<Step> arguments, Done done) {
    auto& sweeps = pe.service<Sweeps>();
    auto* node = new Sweep(pe, mode, std::move(arguments), std::move(done));
    sweeps.open.emplace_back(node);
    for (const int child : sweeps.children(root)) {
      ++node->num_children_;
      post_in_mode<&descend>(pe, child, mode, reinterpret_cast<std::uintptr_t>(node), root, mode,
                             node->arguments_);
    }
    if (mode == StepMode::when_idle) return node->advance();
    if (mode >= StepMode::control) return node->run();  // A halted PE runs nothing deferred.
    pe.outbox.flush();                                  // The children work while this PE does.
    pe.scheduler.soon(*node);
  }

 private:
  Sweep(Pe& pe, StepMode mode, StepArguments<Step> arguments, Done done)
      : pe_(pe), mode_(mode), arguments_(std::move(arguments)), done_(std::move(done)) {}

  static void descend(Pe& pe, const Message& message, std::uintptr_t parent_node, int root,
                      StepMode mode, StepArguments<Step> arguments) {
    open(pe, root, mode, std::move(arguments), [=, parent = message.from](const Answer& answer) {
      post_in_mode<&ascend>(this_pe(), parent, mode, parent_node, answer);
    });
  }

  static void ascend(Pe& /*pe*/, const Message& message, std::uintptr_t address, Answer answer) {
    auto& node = *reinterpret_cast<Sweep*>(address);  // NOLINT(performance-no-int-to-ptr)
    const bool is_first = node.answers_.emplace(message.from, std::move(answer)).second;
    invariant(is_first && node.answers_.size() <= node.num_children_, "each child answers once");
    node.advance();
  }

  void run() override {
    try {
      if constexpr (std::is_same_v<StepResult<Step>, NoResult>) {
        call_step<Step>(pe_, arguments_);
      } else {
        own_.result = call_step<Step>(pe_, arguments_);
      }
    } catch (...) {
      if (mode_ >= StepMode::control) throw;
      own_.problems.add(explain(std::current_exception()));
    }
    has_run_ = true;
    advance();
  }

  void advance() {
    if (answers_.size() < num_children_) return;
    if (!has_run_ && mode_ == StepMode::when_idle) pe_.scheduler.when_idle(*this);
    if (!has_run_) return;
    for (auto& [child, answer] : answers_) {
      own_.result.merge(answer.result);
      own_.problems.merge(answer.problems);
    }
    done_(own_);
    std::erase_if(pe_.service<Sweeps>().open, [&](const auto& node) { return node.get() == this; });
  }

  Pe& pe_;
  StepMode mode_;
  bool has_run_ = false;
  std::size_t num_children_ = 0;
  StepArguments<Step> arguments_;
  Done done_;
  Answer own_;
  std::map<int, Answer> answers_;  ///< By child, so that timing does not decide the merge's order.
};

/// The handler of a step that nobody answers. With a root, it passes the step down that tree too.
/// Traces name the handler after the step, which they find between "Step<&" and the next comma.
template <auto Step, class Arguments = StepArguments<Step>>
struct OneWayStep {
  static void run(Pe& pe, const Message& /*message*/, int root, StepMode mode,
                  Arguments arguments) {
    if (root >= 0) {
      for (const int child : pe.service<Sweeps>().children(root)) {
        post_in_mode<&run>(pe, child, mode, root, mode, arguments);
      }
    }
    call_step<Step>(pe, arguments);
  }
};

/// Runs `Step` on PE `to` alone.
template <auto Step>
void post_step(Pe& pe, int to, StepMode mode, const StepArguments<Step>& arguments = {}) {
  post_in_mode<&OneWayStep<Step>::run>(pe, to, mode, -1, mode, arguments);
}

/// The downward half of a sweep: runs `Step` on this PE now, and on the others soon.
template <auto Step>
void broadcast_step(Pe& pe, StepMode mode, StepArguments<Step> arguments = {}) {
  OneWayStep<Step>::run(pe, {}, pe.rank, mode, std::move(arguments));
}

/// The same for a caller that is a coroutine, and so may not run the step itself.
template <auto Step>
void post_broadcast_step(Pe& pe, StepMode mode, const StepArguments<Step>& arguments) {
  post_in_mode<&OneWayStep<Step>::run>(pe, pe.rank, mode, pe.rank, mode, arguments);
}

/// Sweeps from this PE for a caller that is no coroutine, and calls `done(result)` here. If `Step`
/// throws on any PE, the job ends.
template <auto Step>
void start_sweep(Pe& pe, StepMode mode, StepArguments<Step> arguments, auto done) {
  Sweep<Step>::open(pe, pe.rank, mode, std::move(arguments), [done](auto& answer) {
    if (!answer.problems.texts.empty()) throw answer.problems.error();
    done(answer.result);
  });
}

/// Sweeps from this PE. If `Step` throws on some PEs it still runs on the others, and the awaiter
/// then gets an Error that lists the Problems. Reports say that the awaiter waits for `verb`.
template <auto Step>
Future<StepResult<Step>> sweep(const char* verb, StepArguments<Step> arguments = {},
                               StepMode mode = StepMode::ordinary) {
  const Ref state(new FutureState<StepResult<Step>>(verb));
  Sweep<Step>::open(this_pe(), this_pe().rank, mode, std::move(arguments), [state](auto& answer) {
    if (answer.problems.texts.empty()) return state->set(std::move(answer.result));
    state->fail(std::make_exception_ptr(answer.problems.error()));
  });
  return Future<StepResult<Step>>(state.get());
}

}  // namespace amulet::detail
