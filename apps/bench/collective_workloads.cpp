// The workloads that measure broadcasts and reductions.
#include <span>

#include "apps/bench/workload.hpp"

namespace bench {
namespace {

class Listener : public amulet::Element<Listener> {
 public:
  double tick() { return ++ticks_; }
  void take(std::span<const char> payload) { total_ += payload.front() + payload.back(); }
  amulet::Task<> agree(Matching matching, std::int64_t rounds, double members) {
    for (std::int64_t round = 1; round <= rounds; ++round) {
      auto sum = matching == Matching::tagged
                     ? allreduce(amulet::Tag{round}, amulet::op::sum, tick())
                     : allreduce(amulet::op::sum, tick());
      const double found = co_await sum;
      require_equal("the sum", found, ticks_ * members);
    }
  }
  bool has_total(std::int64_t total) const { return total_ == total; }

 private:
  double ticks_ = 0;
  std::int64_t total_ = 0;
};

}  // namespace

amulet::Task<> allreduce(Numbers numbers) {
  const std::int64_t count = numbers[0];
  const std::int64_t rounds = numbers[1];
  const auto listeners = co_await make_array<Listener>(count);
  const Stopwatch stopwatch;
  for (std::int64_t round = 1; round <= rounds; ++round) {
    require_equal("the sum", co_await listeners.reduce<&Listener::tick>(amulet::op::sum),
                  static_cast<double>(round * count));
  }
  report("allreduce", stopwatch.nanoseconds_each(rounds), "ns/round");
}

amulet::Task<> agree(Numbers numbers) {
  const std::int64_t rounds = numbers[2];
  const auto listeners = co_await make_array<Listener>(numbers[1]);
  const Stopwatch stopwatch;
  co_await listeners.call<&Listener::agree>(static_cast<Matching>(numbers[0]), rounds,
                                            static_cast<double>(numbers[1]));
  report("agree", stopwatch.nanoseconds_each(rounds), "ns/round");
}

amulet::Task<> broadcast(Numbers numbers) {
  const std::int64_t rounds = numbers[2];
  const auto listeners = co_await make_array<Listener>(numbers[0]);
  const std::vector<char> payload(numbers[1], 1);
  const Stopwatch stopwatch;
  for (std::int64_t round = 0; round < rounds; ++round) {
    co_await listeners.call<&Listener::take>(payload);
  }
  const double each = stopwatch.nanoseconds_each(rounds);
  require_equal(
      "every element having had every payload",
      co_await listeners.reduce<&Listener::has_total>(amulet::op::logical_and, 2 * rounds), true);
  report("broadcast", each, "ns/round");
}

}  // namespace bench
