// What `offload`, `until`, `ExternalPromise` and `with_mpi` ask of the runtime.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

#include "amulet/runtime/tasks/future.hpp"

namespace amulet::detail {

class Inlet;

/// A future's result, made where the future may not be touched.
class Arrival {
 public:
  virtual ~Arrival() = default;
  /// Runs on the future's PE.
  virtual void deliver(FutureBase& state) { state.fail(std::move(error)); }

  std::exception_ptr error;
};

/// `Base` is an Arrival.
template <class T, class Base = Arrival>
class ArrivalOf : public Base {
 public:
  void deliver(FutureBase& state) final {
    if (!value) return Arrival::deliver(state);
    static_cast<FutureState<T>&>(state).set(std::move(*value));
  }

  std::optional<Storable<T>> value;
};

/// A function of the user's, and then its result.
class Errand : public Arrival {
 public:
  /// `communicator` is for `with_mpi`.
  virtual void run(std::int64_t communicator) noexcept = 0;
};

template <class Function, class T = std::decay_t<std::invoke_result_t<Function&, std::int64_t>>>
class ErrandOf final : public ArrivalOf<T, Errand> {
 public:
  explicit ErrandOf(Function function) : function_(std::move(function)) {}

  void run(std::int64_t communicator) noexcept override {
    try {
      if constexpr (std::is_void_v<T>) {
        function_(communicator);
        this->value.emplace();
      } else {
        this->value.emplace(function_(communicator));
      }
    } catch (...) {
      this->error = std::current_exception();
    }
  }

 private:
  Function function_;
};

void start_offload(FutureBase& state, std::unique_ptr<Errand> errand);
void start_with_mpi(FutureBase& state, std::unique_ptr<Errand> errand);

/// `start` is one of those two.
template <class Function, class T = std::decay_t<std::invoke_result_t<Function&, std::int64_t>>>
Future<T> start_errand(const auto& start, const char* verb, Function function) {
  const Ref state(new FutureState<T>(verb));
  start(*state, std::make_unique<ErrandOf<Function>>(std::move(function)));
  return Future<T>(state.get());
}

class Condition {
 public:
  virtual ~Condition() = default;
  virtual bool holds() = 0;
};

Future<void> start_until(std::unique_ptr<Condition> condition);

/// Where any thread can send the result of one future. It is harmless once the job has ended.
struct ReturnAddress {
  void post(std::unique_ptr<Arrival> arrival) const;

  std::shared_ptr<Inlet> inlet;
  std::uint64_t token = 0;
};

/// Joins an ExternalPromise's result to its future, whichever comes first. Any thread may call it.
class Handover {
 public:
  /// On the PE that is to wait. Throws the second time.
  void attach(FutureBase& state);
  /// Throws the second time.
  void set(std::unique_ptr<Arrival> result);
  /// Gives the future an error, unless it has a result.
  void abandon() noexcept;

 private:
  bool try_set(std::unique_ptr<Arrival> result);

  std::mutex mutex_;
  ReturnAddress address_;
  std::unique_ptr<Arrival> early_;  ///< A result that came before the future.
  bool is_attached_ = false;
  bool is_set_ = false;
};

}  // namespace amulet::detail
