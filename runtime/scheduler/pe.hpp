// A PE: its rank, its outbox and scheduler, and the services that the layers above hang on it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "amulet/runtime/control/scopes.hpp"
#include "amulet/runtime/control/watchdog.hpp"
#include "amulet/runtime/machine/port.hpp"
#include "amulet/runtime/machine/topology.hpp"
#include "amulet/runtime/messages/replies.hpp"
#include "amulet/runtime/scheduler/scheduler.hpp"

namespace amulet::detail {

class Collections;
class HelperThreads;

struct SchedulerSettings {
  std::optional<std::uint64_t> chaos;
  std::uint64_t buffer_limit = std::uint64_t{8} << 30;
  std::uint64_t first_count = 0;  ///< Where message counters start.
  bool bundles_expected =
      false;  ///< Flush for long methods from the start, not from the first bundle.
  IfStuck if_stuck = IfStuck::wait;
  /// Takes the job's output, on any of the first process's threads. Empty means stdout.
  std::function<void(std::string_view)> output;
};

/// The PEs of a job that are in this address space, and the numbers that tell them from all other
/// PEs that it has had.
struct PeSerials {
  /// Takes the next `count` serials.
  PeSerials(int first_pe, int count);

  int first_pe;
  std::uint32_t count;
  std::uint32_t first;
};

/// What the PEs of one process share.
struct Process {
  const Topology& topology;
  const SchedulerSettings& settings;
  const bool simulated;
  const PeSerials serials;
  Watchdog& watchdog;
  MpiAccess* mpi = nullptr;
  HelperThreads* helpers = nullptr;
  SharedWork* shared_work = nullptr;  ///< Null if the process has one thread for its PEs.
};

/// A layer's state on one PE. It is built from the Pe, on first use.
class Service {
 public:
  virtual ~Service() = default;

  /// The job seems deadlocked: send whatever makes the report more exact. It comes once the
  /// messages sent from here have settled.
  virtual void prepare_report() {}
  /// Adds a line for each thing that is stuck here.
  virtual void report(std::vector<std::string>& /*lines*/) {}
  /// Everything is idle, yet messages are unaccounted for: let go of any that are held back.
  virtual void drain() {}
  /// A checkpoint waits for quiet: send whatever news has been put off because nobody asked.
  virtual void settle() {}
  /// A checkpoint is about to be written: throw if something is open here that it cannot hold.
  virtual void expect_saveable() {}
  /// The PE is ending: destroy users' objects while the other services still stand.
  virtual void close() {}
};

/// A service's place in a Pe. It is 0, where nothing is kept, until the first one is built.
using ServiceSlot = std::atomic<std::size_t>;
template <class S>
[[gnu::visibility("hidden")]] inline constinit ServiceSlot service_slot{0};

class Pe {
 public:
  static constexpr std::size_t kMostServices = 64;

  Pe(int rank, Process& process, Transport& transport);
  ~Pe();

  const Topology& topology() const { return process.topology; }
  bool shares_process_with(int pe) const {
    return topology().process_of(pe) == topology().process_of(rank);
  }

  /// The rank of the PE with that serial, if it is of this job.
  std::optional<int> neighbour_with_serial(std::uint32_t other) const {
    const std::uint32_t offset = other - process.serials.first;
    if (offset >= process.serials.count) return std::nullopt;
    return process.serials.first_pe + static_cast<int>(offset);
  }

  template <class S>
  S& service() {
    if (S* known = find_service<S>()) [[likely]] {
      return *known;
    }
    return add_service<S>();
  }
  /// Null if it has not been built.
  template <class S>
  S* find_service() const {
    return static_cast<S*>(services_[service_slot<S>.load(std::memory_order_relaxed)].get());
  }

  /// Builds `S` from this PE and `arguments`.
  template <class S, class... Arguments>
  [[gnu::noinline]] S& add_service(Arguments&&... arguments) {
    auto made = std::make_unique<S>(*this, std::forward<Arguments>(arguments)...);
    S& service = *made;
    keep_service(service_slot<S>, std::move(made));
    return service;
  }
  /// Calls `visit` on each, oldest first.
  void each_service(const std::function<void(Service&)>& visit);

  const int rank;
  const int num_pes;
  const std::uint32_t serial;  ///< Never 0.
  Process& process;
  Transport& transport;
  Collections* collections = nullptr;  ///< One of the services, which every send needs.
  Outbox outbox;
  RunQueue& queue = outbox.queue;
  Port& port = outbox.port;
  Scheduler scheduler;
  Scopes scopes{*this};
  Replies replies{rank};

 private:
  void keep_service(ServiceSlot& slot, std::unique_ptr<Service> service);

  std::array<std::unique_ptr<Service>, kMostServices> services_;
  std::vector<Service*> order_;
};

/// The PE that this thread is running. Unlike the two that users' code reads, it is not shared with
/// another copy of the runtime, which so finds out that it has not been merged.
[[gnu::visibility("hidden")]] inline constinit thread_local Pe* current_pe = nullptr;

/// Set in place of `current_pe` while this thread runs the body of a parallel loop.
[[gnu::visibility("hidden")]] inline constinit thread_local Pe* looping_pe = nullptr;
/// Set on a helper thread, while it runs an offload.
[[gnu::visibility("hidden")]] inline constinit thread_local const Process* helped_process = nullptr;

/// The process, perhaps a simulated one, that this thread works for. Null on a user's own thread.
inline const Process* present_process() {
  const Pe* pe = current_pe != nullptr ? current_pe : looping_pe;
  return pe != nullptr ? &pe->process : helped_process;
}

inline void set_current_pe(Pe* pe) {
  current_pe = pe;
  current_sender = pe == nullptr ? &no_sender : &pe->outbox;
  current_pe_serial = pe == nullptr ? 0 : pe->serial;
}

[[gnu::noinline]] void run_with_ticket(Pe& pe, const Ticket& ticket, const auto work) {
  const InScope in_scope(pe.scopes, ticket);
  pe.scheduler.guard(work);
}

/// Redeems `ticket`, and runs `work`, which may run users' code, in its scope. If there is a scope,
/// an exception goes to that and does not come out.
[[gnu::always_inline]] inline void run_in_scope(Pe& pe, const Ticket& ticket, const auto& work) {
  if (ticket) [[unlikely]] {
    return run_with_ticket(pe, ticket, work);
  }
  work();
}

[[noreturn]] void reject_outside_job();

inline Pe& this_pe() {
  if (current_pe == nullptr) [[unlikely]] {
    reject_outside_job();
  }
  return *current_pe;
}

/// As `this_pe`, for what the body of a parallel loop may ask too.
inline Pe& threads_pe() { return looping_pe != nullptr ? *looping_pe : this_pe(); }

/// Throws for the caller of `action`, who is not on `owner`.
[[noreturn]] void reject_other_pe(const Pe& owner, const char* action);

/// Throws unless `pe` is a PE of this job. `role` names what asked for it.
void check_pe(int pe, std::string_view role);

}  // namespace amulet::detail
