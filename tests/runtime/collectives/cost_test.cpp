// What collectives cost in messages, hops and memory.
#include <malloc.h>

#include <span>

#include "amulet/runtime/api/settings.hpp"
#include "tests/runtime/collectives/probe.hpp"

namespace probes {
namespace {

/// Counts a simulation's messages between PEs, and the longest chain of them.
class Meter final : public detail::Extension, detail::Observer {
 public:
  struct Reading {
    std::uint64_t messages = 0;
    std::uint64_t hops = 0;
    std::uint64_t busiest = 0;  ///< The most that one PE sent and received.
  };

  void equip(detail::Pe& pe) override {
    pes_.resize(pe.num_pes);
    pe.scheduler.observe(*this, kMessages);
  }
  Reading read_and_reset() {
    Reading total;
    for (Reading& pe : pes_) {
      total = {total.messages + pe.messages, std::max(total.hops, pe.hops),
               std::max(total.busiest, pe.busiest)};
      pe = {};
    }
    return total;
  }

 private:
  void sending(int to, detail::Message& message) override {
    if (detail::current_pe == nullptr || message.control || to == my_pe()) return;
    Reading& own = pes_[my_pe()];
    ++own.messages;
    ++own.busiest;
    ++pes_[to].busiest;
    message.mark = own.hops + 1;
  }
  void received(detail::Message& message) override {
    pes_[my_pe()].hops = std::max(pes_[my_pe()].hops, message.mark);
  }

  std::vector<Reading> pes_;
};

class Worker : public Element<Worker> {
 public:
  void pup(auto& /*p*/) {}
  void scatter() { migrate((my_index() * 2654435761U >> 8) % num_pes()); }
  int one() const { return 1; }
  Task<int> count_all() { co_return co_await allreduce(op::sum, 1); }
  void count(const Callback<int>& to) { contribute(op::sum, 1, to); }
  void digest(std::span<const char> bytes, bool wanders, const Callback<int>& to) {
    contribute(op::sum, bytes[my_index()] + bytes.back(), to);
    if (wanders && my_index() == 0) migrate((my_pe() + 1) % num_pes());
  }
};

constexpr int kManyPes = 4096;

/// `sweeps` is how often the operation may go down or up the tree, which has 6 levels.
Task<> check_cost(Meter& meter, std::uint64_t sweeps) {
  co_await quiescence();
  const Meter::Reading cost = meter.read_and_reset();
  CHECK(cost.messages >= kManyPes - 1);
  CHECK(cost.messages <= sweeps * kManyPes);
  CHECK(cost.hops >= 6);
  CHECK(cost.hops <= sweeps * 6);
  CHECK(cost.busiest <= sweeps * 5);
}

Task<> meter_collectives(Meter& meter) {
  const auto workers = Array<Worker>::create(2 * kManyPes);
  workers.broadcast<&Worker::scatter>();
  co_await quiescence();
  meter.read_and_reset();
  workers.broadcast<&Worker::one>();
  co_await check_cost(meter, 3);
  CHECK(co_await workers.reduce<&Worker::one>(op::sum) == 2 * kManyPes);
  co_await check_cost(meter, 3);
  Promise<int> count;
  workers.broadcast<&Worker::count>(count.callback());
  CHECK(co_await count.future() == 2 * kManyPes);
  co_await check_cost(meter, 5);
  CHECK(co_await workers.reduce<&Worker::count_all>(op::min) == 2 * kManyPes);
  co_await check_cost(meter, 7);
}

TEST_CASE("on 4,096 PEs, a broadcast or a reduction takes O(P) messages and O(log P) hops" *
          doctest::skip(test::under_mpirun())) {
  Meter* meter = nullptr;
  test::Setup setup = test::simulated(kManyPes, 0);
  setup.adjust = [&](detail::Settings& settings) {
    auto made = std::make_unique<Meter>();
    meter = made.get();
    settings.extensions.push_back(std::move(made));
  };
  test::succeed(setup, [&] { return meter_collectives(*meter); });
}

std::size_t bytes_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

/// It stops at the first sign of growth, long before that could fill the memory.
Task<> broadcast_and_reduce(int rounds, bool wanders, std::size_t slack) {
  const auto workers = Array<Worker>::create(3);
  std::vector<char> bytes(100'000, 1);
  std::size_t when_warm = 0;
  for (int round = 1; round <= rounds; ++round) {
    bytes.back() = static_cast<char>(round % 100);
    Promise<int> sum;
    workers.broadcast<&Worker::digest>(bytes, wanders, sum.callback());
    if (co_await sum.future() != 3 * (1 + round % 100)) throw Error("a sum is wrong");
    if (round == 100) when_warm = bytes_in_use();
    if (round % 100 == 0 && bytes_in_use() > when_warm + slack) throw Error("memory has grown");
  }
}

TEST_CASE("memory is flat over 100,000 rounds of a 100 KB broadcast and a reduction") {
  for (const bool wanders : {false, true}) {
    for (const test::Setup& setup : test::setups(0, false)) {
      test::succeed(setup, [=] { return broadcast_and_reduce(300, wanders, 8 << 20); });
    }
    if (test::under_mpirun()) continue;
    test::succeed(test::simulated(3, 1),
                  [=] { return broadcast_and_reduce(100'000, wanders, 1 << 20); });
  }
}

}  // namespace
}  // namespace probes
