// The element that the tests of balancing push around.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "amulet/runtime/scheduler/pe.hpp"
#include "tests/support/jobs.hpp"

namespace balance_test {

using namespace amulet;
using namespace std::chrono_literals;

/// Work on a simulated PE's clock.
inline void spend(Duration time) { detail::this_pe().transport.spend(time); }

class Worker : public Element<Worker> {
 public:
  Worker() = default;
  explicit Worker(double load) { set_load(load); }
  void pup(auto& p) { p | calls_ | moves_; }
  void after_migration() { ++moves_; }

  Inbox<> go;

  void weigh(double load) { set_load(load); }
  void forbid_moves() { set_migratable(false); }
  void go_to(int pe) { migrate(pe); }
  void work(Duration time) { spend(time); }
  void work_by_index(Duration unit) { spend(unit * (my_index() + 1)); }
  void hear(const std::string& /*text*/) { ++calls_; }
  void tell(Proxy<Worker> other, int bytes) { other.send<&Worker::hear>(std::string(bytes, 'x')); }
  void tell_all(const Section<Worker>& others) { others.broadcast<&Worker::hear>(""); }
  /// Hands a token along the array, and calls back when it has made `hops` more.
  void relay(int hops, Callback<> done) {
    ++calls_;
    if (hops == 0) return done();
    const int next = (my_index() + 1) % static_cast<int>(my_array().size());
    my_array()[next].send<&Worker::relay>(hops - 1, done);
  }

  Task<> wait(Callback<> started) {
    const int pe = my_pe();
    started();
    co_await go.receive();
    CHECK(my_pe() == pe);
  }
  /// Stays in one frame throughout.
  Task<> grind(int slices, Duration slice) {
    for (int i = 0; i < slices; ++i) {
      spend(slice);
      co_await yield();
    }
  }
  Task<BalanceReport> balance_from_here() { co_return co_await balance(balancer::rotate); }

  struct State {
    int index;
    int pe;
    int calls;
    int moves;
  };
  std::vector<State> state() const { return {{my_index(), my_pe(), calls_, moves_}}; }

 private:
  int calls_ = 0;
  int moves_ = 0;
};

inline Task<std::vector<Worker::State>> states_of(Array<Worker> workers) {
  auto states = co_await workers.reduce<&Worker::state>(op::concat);
  std::ranges::sort(states, {}, &Worker::State::index);
  co_return states;
}

inline Task<std::vector<int>> counts_by_pe(Array<Worker> workers) {
  std::vector<int> counts(num_pes());
  for (const Worker::State& state : co_await states_of(workers)) ++counts[state.pe];
  co_return counts;
}

/// With a `load` for each, or none so that they are measured.
template <class... Load>
Task<Array<Worker>> all_on_first_pe(int count, Load... load) {
  const auto workers = Array<Worker>::create(with(OnPe{0}), count, load...);
  co_await workers.ready();
  co_return workers;
}

/// What a balancer would be told now.
inline Task<Loads> present_loads() {
  Loads seen;
  co_await balance([&](const Loads& loads) {
    seen = loads;
    return std::vector<Move>();
  });
  co_return seen;
}

inline test::Setup with_flags(test::Setup setup, const std::vector<std::string>& flags) {
  setup.flags.insert(setup.flags.end(), flags.begin(), flags.end());
  return setup;
}

}  // namespace balance_test
