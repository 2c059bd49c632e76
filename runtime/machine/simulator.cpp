// A discrete-event simulation of PEs, each with its own clock and its own link to the network.
#include "amulet/runtime/machine/simulator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <thread>
#include <tuple>

#include "amulet/pup/error.hpp"
#include "amulet/runtime/machine/invariant.hpp"
#include "amulet/runtime/machine/launch.hpp"
#include "amulet/runtime/machine/mpi_access.hpp"
#include "amulet/runtime/machine/random.hpp"

namespace amulet::detail {
namespace {

constexpr Duration kNever = Duration::max();
/// The least that a busy step costs, before jitter.
constexpr Duration kStepCost{40};
constexpr Duration kTimeSlice = std::chrono::milliseconds(3);
constexpr int kNone = -1;

Duration time_for(std::uint64_t bytes, double seconds_each) {
  return Duration(std::llround(static_cast<double>(bytes) * seconds_each * 1e9));
}

Topology simulated_topology(const MachineOptions& options) {
  const int share = std::max(options.pes_per_process, 1);
  const int pes = options.pes == 0 ? share : options.pes;
  if (pes % share != 0) {
    throw Error(fmt::format("+p{} is not a multiple of +ppn {}", pes, share));
  }
  std::vector<int> hosts(pes / share);
  std::iota(hosts.begin(), hosts.end(), 0);
  return {share, std::move(hosts), std::vector<int>(pes)};
}

void check_network(const NetworkModel& network) {
  const Duration shortest = std::min({network.overhead, network.latency, network.relayed_run,
                                      network.latency_within_host, network.relayed_parcel});
  if (shortest.count() < 0 || !(network.seconds_per_sent_byte >= 0)) {
    throw Error("the simulated network's overhead and latencies must not be negative");
  }
  if (!(network.bytes_per_second >= 1 && network.copied_bytes_per_second >= 1)) {
    throw Error("the simulated network must carry at least one byte a second");
  }
  if (!std::isfinite(network.jitter) || network.jitter < 0) {
    throw Error("the simulated network's jitter must be finite and not negative");
  }
}

class Simulator final : public Machine {
 public:
  Simulator(const MachineOptions& options, std::uint64_t seed)
      : network_(options.network), random_(seed), topology_(simulated_topology(options)) {
    for (int cpu = 0; cpu < network_.cpus; ++cpu) cpus_free_at_.emplace();
    pes_.reserve(topology_.num_pes());
    for (int pe = 0; pe < topology_.num_pes(); ++pe) pes_.emplace_back(*this, pe);
  }

  const Topology& topology() const override { return topology_; }
  int first_pe() const override { return 0; }
  int local_pes() const override { return topology_.num_pes(); }
  Transport& transport(int pe) override { return pes_.at(pe); }
  MpiAccess& mpi() override { return mpi_; }

  void run(std::span<Worker* const> workers) override {
    const Duration start = std::ranges::max_element(pes_, {}, &Pe::clock)->clock;
    for (Pe& pe : pes_) {
      pe.clock = start;
      pe.alarm = kNever;
      schedule_step(pe);
    }
    for (working_ = local_pes(); working_ != 0;) {
      if (events_.empty()) {
        throw Error(fmt::format(
            "the simulation has stalled: {} of {} PEs are not done, the first being PE {}, and no "
            "packet or timer is left",
            working_, local_pes(), std::ranges::find(pes_, Worker::State::idle, &Pe::state)->rank));
      }
      const Event event = events_.top();
      events_.pop();
      present_ = event.time;
      Pe& pe = pes_[event.pe];
      switch (event.kind) {
        case Kind::step:
          step(pe, *workers[event.pe]);
          break;
        case Kind::alarm:
          handle_alarm(pe, event.time);
          break;
        case Kind::arrive:
          arrive(pe, event.flight, event.time);
          break;
        case Kind::deliver:
          deliver(pe, event.flight, event.time);
          break;
      }
    }
  }

  std::vector<std::vector<std::byte>> gather(std::vector<std::byte> mine) override {
    std::vector<std::vector<std::byte>> all;
    all.push_back(std::move(mine));
    return all;
  }

  std::vector<std::byte> broadcast(std::vector<std::byte> from_first) override {
    return from_first;
  }

 private:
  struct Pe final : Transport {
    Pe(Simulator& owner, int pe) : simulator(owner), rank(pe) {}

    void send(int pe, Packet packet) override { simulator.transmit(*this, pe, std::move(packet)); }
    bool receive(Packet& packet) override { return simulator.take_delivered(*this, packet); }
    std::optional<RingSpace> claim_ring(int /*pe*/) override { return std::nullopt; }
    std::optional<RingSpace> accept_ring() override { return std::nullopt; }
    bool ring_for_all() const override { return false; }
    double pes_per_cpu() const override {
      const double cpus = simulator.network_.cpus;
      return cpus <= 0 ? 1 : std::max(simulator.local_pes() / cpus, 1.0);
    }
    void wake() override {
      // Another thread has no place in modelled time, so the PE must poll for its news.
      if (std::this_thread::get_id() != simulator.thread_ || state != Worker::State::idle) return;
      simulator.wake(*this, simulator.present_);
    }
    Duration now() override { return clock; }
    Duration* modelled_clock() override { return &clock; }
    void spend_relaying(const Relaying& work) override {
      const NetworkModel& model = simulator.network_;
      clock += (work.runs * model.relayed_run) + (work.parcels * model.relayed_parcel) +
               time_for(work.bytes, 1 / model.copied_bytes_per_second);
    }

    Simulator& simulator;
    int rank;
    Worker::State state = Worker::State::done;  ///< Busy exactly while a step is scheduled.
    Duration clock{};
    Duration sending_until{};
    Duration receiving_until{};
    Duration deadline = kNever;   ///< When the idle worker asked to be woken.
    Duration alarm = kNever;      ///< When the live alarm event is due; others are stale.
    int first_delivered = kNone;  ///< A list through InFlight::next.
    int last_delivered = kNone;
  };

  struct InFlight {
    Packet packet;
    Duration transfer_time{};
    int next = kNone;
  };

  /// A packet `arrive`s when its latency has passed, and is `deliver`ed once the receiver's link,
  /// which carries one packet at a time, has had time for it.
  enum class Kind : std::uint8_t { step, alarm, arrive, deliver };

  struct Event {
    Duration time;
    std::uint64_t tiebreak;  ///< Random and unique, so any heap gives the same order.
    int pe;
    int flight;
    Kind kind;
    bool operator>(const Event& other) const {
      return std::tie(time, tiebreak) > std::tie(other.time, other.tiebreak);
    }
  };

  void schedule(Duration time, Kind kind, int pe, int flight = kNone) {
    events_.push({time, random_.next(), pe, flight, kind});
  }

  void schedule_step(Pe& pe) {
    pe.state = Worker::State::busy;
    schedule(pe.clock, Kind::step, pe.rank);
  }

  Duration jittered(Duration base) {
    const auto most =
        static_cast<std::uint64_t>(static_cast<double>(base.count()) * network_.jitter);
    return base + Duration(random_.next() % (most + 1));
  }

  void step(Pe& pe, Worker& worker) {
    invariant(pe.state == Worker::State::busy, "a step is scheduled only for a busy PE");
    pe.state = cpus_free_at_.empty() ? worker.step() : take_turn(pe, worker);
    if (pe.state == Worker::State::done) {
      --working_;
      return;
    }
    if (pe.state == Worker::State::idle) {
      pe.deadline = worker.rest();
      if (pe.first_delivered == kNone && pe.deadline > pe.clock) {
        set_alarm(pe);
        return;
      }
    }
    pe.clock += jittered(kStepCost);
    schedule_step(pe);
  }

  /// The PE keeps a shared CPU until it is idle or its time slice is over.
  Worker::State take_turn(Pe& pe, Worker& worker) {
    pe.clock = std::max(pe.clock, cpus_free_at_.top());
    const Duration end = pe.clock + kTimeSlice;
    Worker::State state = worker.step();
    while (state == Worker::State::busy && (pe.clock += kStepCost) < end) state = worker.step();
    cpus_free_at_.pop();
    cpus_free_at_.push(pe.clock);
    return state;
  }

  /// A deadline that keeps moving later reuses its event, so stale ones do not pile up.
  void set_alarm(Pe& pe) {
    if (pe.deadline >= pe.alarm) return;
    pe.alarm = pe.deadline;
    schedule(pe.alarm, Kind::alarm, pe.rank);
  }

  void handle_alarm(Pe& pe, Duration time) {
    if (time != pe.alarm) return;
    pe.alarm = kNever;
    if (pe.state != Worker::State::idle) return;
    if (time < pe.deadline) {
      set_alarm(pe);
    } else {
      wake(pe, time);
    }
  }

  void wake(Pe& pe, Duration time) {
    pe.clock = std::max(pe.clock, time);
    schedule_step(pe);
  }

  void transmit(Pe& from, int to, Packet&& packet) {
    const bool same_host = topology_.host_of(from.rank) == topology_.host_of(to);
    std::size_t size = packet.bundle.size();
    for (SharedBytes& part : packet.parts) {
      size += part.size();
      const bool aligned = reinterpret_cast<std::uintptr_t>(part.data()) % 64 == 0;
      if (!same_host && !aligned) part = SharedBytes(part.bytes());
    }
    const Duration transfer_time = time_for(size, 1 / network_.bytes_per_second);
    packet.from = from.rank;
    from.spend_relaying({.bytes = packet.bundle.size()});
    from.clock += network_.overhead + time_for(size, network_.seconds_per_sent_byte);
    from.sending_until = std::max(from.sending_until, from.clock) + transfer_time;

    if (first_free_flight_ == kNone) {
      first_free_flight_ = static_cast<int>(flights_.size());
      flights_.emplace_back();
    }
    const int flight = std::exchange(first_free_flight_, flights_[first_free_flight_].next);
    flights_[flight] = {std::move(packet), transfer_time};
    const Duration latency = jittered(same_host ? network_.latency_within_host : network_.latency);
    schedule(from.sending_until + latency, Kind::arrive, to, flight);
  }

  void arrive(Pe& pe, int flight, Duration time) {
    pe.receiving_until = std::max(time, pe.receiving_until + flights_[flight].transfer_time);
    if (pe.receiving_until == time) {
      deliver(pe, flight, time);
    } else {
      schedule(pe.receiving_until, Kind::deliver, pe.rank, flight);
    }
  }

  void deliver(Pe& pe, int flight, Duration time) {
    (pe.first_delivered == kNone ? pe.first_delivered : flights_[pe.last_delivered].next) = flight;
    pe.last_delivered = flight;
    if (pe.state == Worker::State::idle) wake(pe, time);
  }

  bool take_delivered(Pe& pe, Packet& packet) {
    if (pe.first_delivered == kNone) return false;
    const int flight = std::exchange(pe.first_delivered, flights_[pe.first_delivered].next);
    packet = std::move(flights_[flight].packet);
    flights_[flight].next = std::exchange(first_free_flight_, flight);
    return true;
  }

  NetworkModel network_;
  Random random_;
  Topology topology_;
  std::vector<Pe> pes_;
  std::vector<InFlight> flights_;
  int first_free_flight_ = kNone;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::priority_queue<Duration, std::vector<Duration>, std::greater<>> cpus_free_at_;
  int working_ = 0;
  Duration present_{};  ///< The time of the event that is being handled.
  const std::thread::id thread_ = std::this_thread::get_id();
  MpiAccess mpi_{nullptr, nullptr};
};

}  // namespace

std::unique_ptr<Machine> start_simulator(const MachineOptions& options, std::uint64_t seed) {
  check_options(options);
  check_network(options.network);
  return std::make_unique<Simulator>(options, seed);
}

}  // namespace amulet::detail
