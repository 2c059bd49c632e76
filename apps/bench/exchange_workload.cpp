// The patterns that strategies are for, on any number of PEs: with no strategy, or with the one
// named x.
#include <span>

#include "apps/bench/exchange_pattern.hpp"
#include "apps/bench/workload.hpp"

namespace bench {
namespace {

class Trader : public amulet::Branch<Trader> {
 public:
  using Traders = amulet::Group<Trader>;

  amulet::Task<> all_to_all(Traders traders, Carriage carriage, int bytes, int first, int count) {
    const std::vector<char> block(bytes, 1);
    const int pes = amulet::num_pes();
    for (int round = first; round < first + count; ++round) {
      const amulet::Tag tag{round};
      for (int step = 1; step < pes; ++step) {
        traders[(my_index() + step) % pes].send<&Trader::blocks_>(tag, block);
      }
      if (carriage != Carriage::plain) traders.end_round();
      if (carriage == Carriage::awaited) co_await traders.round_done();
      for (int step = 1; step < pes; ++step) {
        const std::vector<char> theirs = co_await blocks_.receive(tag);
        received_ += std::ssize(theirs);
      }
    }
  }

  amulet::Task<> scatter(Traders traders, int count) {
    const int pes = amulet::num_pes();
    for (; count > 0; --count) {
      traders[destinations_.next(pes)].send<&Trader::add>(1);
      co_await amulet::throttle();
    }
  }

  void take(std::span<const char> bytes) { received_ += std::ssize(bytes); }
  std::int64_t received() const { return received_; }

 private:
  void add(std::int64_t amount) { received_ += amount; }

  amulet::Inbox<std::vector<char>> blocks_;
  RandomDestinations destinations_{amulet::my_pe()};
  std::int64_t received_ = 0;
};

}  // namespace

amulet::Task<> exchange(Numbers numbers) {
  const auto pattern = static_cast<Pattern>(numbers[0]);
  const auto carriage = static_cast<Carriage>(numbers[1]);
  const auto size = static_cast<int>(numbers[2]);
  const auto rounds = static_cast<int>(numbers[3]);
  const auto traders = amulet::Group<Trader>::create();
  auto routed = traders;
  if (carriage != Carriage::plain) {
    routed = pattern == Pattern::alltoall ? traders.via("x", amulet::comlib::EachToMany{})
                                          : traders.via("x", amulet::comlib::Auto{});
  }
  const std::vector<char> payload(size, 1);
  const auto run = [&](int first, int count) -> amulet::Task<> {
    if (pattern == Pattern::alltoall) {
      co_await traders.call<&Trader::all_to_all>(routed, carriage, size, first, count);
      co_return;
    }
    for (int round = 0; round < count; ++round) {
      if (pattern == Pattern::broadcast) {
        co_await routed.call<&Trader::take>(payload);
      } else {
        traders.broadcast<&Trader::scatter>(routed, size);
        co_await amulet::quiescence();
      }
    }
  };
  co_await run(0, kWarmUpRounds);
  const Stopwatch stopwatch;
  co_await run(kWarmUpRounds, rounds);
  const double each = stopwatch.nanoseconds_each(rounds);
  require_equal("what was received", co_await traders.reduce<&Trader::received>(amulet::op::sum),
                total_received(pattern, size, rounds, amulet::num_pes()));
  report("exchange", each, "ns/round");
}

}  // namespace bench
