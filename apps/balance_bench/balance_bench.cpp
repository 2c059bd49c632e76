// Measures load balancing: the time that it wins, how well it does at scale, and what it costs.
#include <algorithm>
#include <amulet/amulet.hpp>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "apps/common/command_line.hpp"

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// A chain of multiplications that the compiler can neither shorten nor overlap.
std::uint64_t churn(std::uint64_t state, std::int64_t rounds) {
  for (; rounds > 0; --rounds) state = (state ^ (state >> 29)) * 0x9e3779b97f4a7c15 + 1;
  return state;
}

/// How many rounds of `churn` take this long here, at best.
std::int64_t rounds_for(double seconds) {
  constexpr std::int64_t kSample = 200'000;
  double best = 1;
  volatile std::uint64_t state = 1;
  for (int i = 0; i < 100; ++i) {
    const auto start = Clock::now();
    state = churn(state, kSample);
    best = std::min(best, seconds_since(start));
  }
  return std::llround(seconds / best * kSample);
}

class Burner : public amulet::Element<Burner> {
 public:
  void pup(auto& p) { p | state_; }

  /// Elements take from 1 to 4 units, and each PE's share of a block map is the same.
  void step(std::int64_t unit) { state_ = churn(state_, unit * (1 + my_index() % 4)); }

  void relay(std::int64_t rounds, int hops, const amulet::Callback<>& done) {
    state_ = churn(state_, rounds);
    if (hops == 0) return done();
    const int next = (my_index() + 1) % static_cast<int>(my_array().size());
    my_array()[next].send<&Burner::relay>(rounds, hops - 1, done);
  }

 private:
  std::uint64_t state_ = 1;
};

/// All the work starts on PE 0. The ideal is the time of one PE alone, divided by the PE count.
amulet::Task<> recovery(int steps) {
  constexpr int kElements = 64;
  const std::int64_t unit = rounds_for(100e-6);
  const auto time_of = [&](bool balanced, auto placement) -> amulet::Task<double> {
    const auto burners = amulet::Array<Burner>::create(amulet::with(placement), kElements);
    co_await burners.ready();
    const auto start = Clock::now();
    for (int step = 0; step < steps; ++step) {
      co_await burners.template call<&Burner::step>(unit);
      if (balanced && step % 20 == 0) co_await amulet::balance();
    }
    const double seconds = seconds_since(start);
    co_await burners.destroy();
    co_return seconds;
  };
  const double alone = co_await time_of(false, amulet::OnPe{0});
  const double by_hand = co_await time_of(false, amulet::Map{amulet::map::block});
  const double balanced = co_await time_of(true, amulet::OnPe{0});
  const double ideal = alone / amulet::num_pes();
  amulet::print("on one PE       {:.3f} s\nideal           {:.3f} s\n", alone, ideal);
  amulet::print("placed by hand  {:.3f} s, {:.3f} of the ideal\n", by_hand, by_hand / ideal);
  amulet::print("balanced        {:.3f} s, {:.3f} of the ideal\n", balanced, balanced / ideal);
}

/// The time of a method of about 10 µs that sends one message. Compare with a run under +balancer
/// none.
amulet::Task<> overhead() {
  constexpr std::int64_t kRounds = 6000;
  constexpr int kHops = 100;
  constexpr int kTries = 2000;
  const auto burners = amulet::Array<Burner>::create(amulet::with(amulet::OnPe{0}), 64);
  double best = 1;
  for (int i = 0; i < kTries; ++i) {
    amulet::Promise<> done;
    const auto start = Clock::now();
    burners[0].send<&Burner::relay>(kRounds, kHops - 1, done.callback());
    co_await done.future();
    best = std::min(best, seconds_since(start) / kHops);
  }
  amulet::print("{:.3f} µs a method, in the best of {} runs of {}\n", best * 1e6, kTries, kHops);
}

struct Edges {
  std::int64_t all = 0;
  std::int64_t cut = 0;
};

/// A point of a five-point stencil, with a hot spot that is 20 times as heavy as the rim.
class Point : public amulet::Element<Point, amulet::Index<2>> {
 public:
  Point() = default;
  explicit Point(int side) {
    const double x = static_cast<double>(my_index()[0]) / side - 0.3;
    const double y = static_cast<double>(my_index()[1]) / side - 0.3;
    load_ = 1e-3 * (1 + 19 * std::exp(-(x * x + y * y) / 0.03));
    set_load(load_);
  }
  void pup(auto& p) { p | load_ | edges_; }

  void trade() const {
    const auto [row, column] = my_index();
    const int side = my_array().shape()[0];
    for (const amulet::Index<2> to : {amulet::Index<2>{row - 1, column},
                                      {row + 1, column},
                                      {row, column - 1},
                                      {row, column + 1}}) {
      if (std::min(to[0], to[1]) < 0 || std::max(to[0], to[1]) == side) continue;
      my_array()[to].send<&Point::receive>(amulet::my_pe());
    }
  }
  void receive(int from_pe) {
    ++edges_.all;
    edges_.cut += from_pe != amulet::my_pe() ? 1 : 0;
  }
  Edges edges() const { return edges_; }
  std::vector<std::pair<int, double>> whereabouts() const { return {{amulet::my_pe(), load_}}; }
  void forget() { edges_ = {}; }

 private:
  double load_ = 0;
  Edges edges_;
};

/// The loads and the traffic afterwards are counted by the elements, not taken from the report.
amulet::Task<> scale(int side) {
  const auto points = amulet::Array<Point>::create({side, side}, side);
  const auto show = [&](const char* when) -> amulet::Task<> {
    co_await points.call<&Point::forget>();
    points.broadcast<&Point::trade>();
    co_await amulet::quiescence();
    const Edges edges = co_await points.reduce<&Point::edges>(amulet::op::sum);
    std::vector<double> loads(amulet::num_pes());
    double sum = 0;
    for (const auto& [pe, load] : co_await points.reduce<&Point::whereabouts>(amulet::op::concat)) {
      loads[pe] += load;
      sum += load;
    }
    amulet::print("{:<7} largest load {:.3f} of the mean; {} of {} messages cross PEs\n", when,
                  std::ranges::max(loads) * amulet::num_pes() / sum, edges.cut, edges.all);
  };
  co_await show("before");
  const amulet::BalanceReport report = co_await amulet::balance();
  co_await show("after");
  amulet::print("moved   {} of {} elements\n", report.moved, points.size());
}

amulet::Task<int> bench(amulet::Arguments args) {
  std::string name = "recovery";
  int steps = 200;
  int side = 256;
  apps::CommandLine line("balance_bench", "Measures the balancer that +balancer names.");
  line.choice("measure", {"recovery", "scale", "overhead"}, name, "what to measure");
  line.number("steps", "S", steps, "for recovery: steps of 16 ms of work", 1);
  line.number("side", "N", side, "for scale: elements along a side of the stencil", 1, 1 << 15);
  if (const auto exit_code = line.parse(args)) co_return *exit_code;
  co_await (name == "recovery" ? recovery(steps) : name == "scale" ? scale(side) : overhead());
  co_return 0;
}

}  // namespace

int main(int argc, char** argv) { return amulet::run(argc, argv, bench); }
