// A PE's waits for what no message will bring: other threads, predicates, and a turn at MPI.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "amulet/runtime/control/quiescence.hpp"
#include "amulet/runtime/process/inlet.hpp"
#include "amulet/runtime/process/modelled_waits.hpp"
#include "amulet/runtime/trace/trace.hpp"

namespace amulet::detail {

class Outside final : public Service, OutsideWaits {
 public:
  explicit Outside(Pe& pe);

  /// Until `end`, the wait holds off quiescence and the running code's scope. Returns its token.
  std::uint64_t begin(Quiescence::OutsideKind kind, FutureBase& state);
  /// Calls `complete` with the wait's future, in the wait's scope.
  void end(std::uint64_t token, const std::function<void(FutureBase&)>& complete);

  void offload(FutureBase& state, std::unique_ptr<Errand> errand);
  void watch(FutureBase& state, std::unique_ptr<Condition> condition);
  /// Begins a wait for a thread of the user's.
  ReturnAddress expect(FutureBase& state);

 private:
  struct Wait {
    Wait(Quiescence::OutsideKind kind, FutureBase& state, const Handler* origin)
        : kind(kind), state(&state), origin(origin), region(state.describe()) {}

    Quiescence::OutsideKind kind;
    Ref<FutureBase> state;
    const Handler* origin;  ///< The method that began it.
    ScopeHold scope = ScopeHold::on_present();
    Region region;
    std::unique_ptr<ModelledOffload> modelled;
  };

  struct Watched {
    std::uint64_t token;
    const FutureBase* state;
    std::unique_ptr<Condition> condition;
  };

  bool poll() override;
  bool poll_conditions();
  bool has_ended(const Watched& watched);
  void expect_saveable() override;
  void close() override;

  Pe& pe_;
  Quiescence& quiescence_;
  const std::shared_ptr<Inlet> inlet_;
  std::map<std::uint64_t, Wait> waits_;
  std::vector<Watched> watched_;
  std::uint64_t last_token_ = 0;
  ModelledPolling polling_;
};

}  // namespace amulet::detail
