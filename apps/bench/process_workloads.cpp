// The workloads of what a process's threads share: loops, a cache, and waking each other.
#include <amulet/external.hpp>
#include <amulet/process.hpp>
#include <atomic>

#include "apps/bench/loop_work.hpp"
#include "apps/bench/wake_timer.hpp"
#include "apps/bench/workload.hpp"

namespace bench {
namespace {

/// Keeps its PE in methods until its process's flag is set.
struct Drudge : amulet::Branch<Drudge> {
  amulet::Task<> toil(amulet::PerProcess<std::atomic<bool>> done) const {
    LoopWork work(1000);
    while (my_index() != 0 && !*done) {
      for (int i = 0; i < work.size(); ++i) work.run(i);
      co_await amulet::yield();
    }
  }
};

using Squares = amulet::Cache<int, std::int64_t>;

amulet::Task<std::int64_t> square(std::int64_t key) { co_return key* key; }

struct Reader : amulet::Branch<Reader> {
  static constexpr int kKeys = 1024;

  amulet::Task<std::int64_t> read(Squares cache, std::int64_t count) const {
    std::int64_t sum = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const auto key = static_cast<int>(i % kKeys);
      sum += co_await cache.get(key, [key] { return square(key); });
    }
    co_return sum;
  }
};

}  // namespace

amulet::Task<> loop(Numbers numbers) {
  constexpr int kWarmUp = 100;
  const auto company = static_cast<Company>(numbers[0]);
  const auto done = co_await amulet::per_process<std::atomic<bool>>();
  if (company != Company::idle) amulet::Group<Drudge>::create().broadcast<&Drudge::toil>(done);
  co_await amulet::sleep(std::chrono::milliseconds(1));
  LoopWork work(numbers[1]);
  const auto run = [&](std::int64_t rounds) {
    for (; rounds > 0; --rounds) {
      if (company == Company::plain) {
        for (int i = 0; i < work.size(); ++i) work.run(i);
      } else {
        amulet::parallel_for(0, work.size(), [&](int i) { work.run(i); });
      }
    }
  };
  run(kWarmUp);
  const Stopwatch stopwatch;
  run(numbers[2]);
  report("loop", stopwatch.nanoseconds_each(numbers[2]), "ns/loop");
  *done = true;
  require_equal("that each item ran once a round", work.has_had(kWarmUp + numbers[2]), true);
}

amulet::Task<> wake(Numbers numbers) {
  WakeTimer timer;
  for (int round = 0; round < numbers[0]; ++round) {
    const amulet::ExternalPromise<WakeTimer::Clock::time_point> promise;
    const auto roused = promise.future();
    const std::jthread waker([&] { promise.set_value(WakeTimer::wait_for_sleeper(round)); });
    timer.woke(co_await roused);
  }
  report("wake", timer.median_nanoseconds(), "ns");
}

amulet::Task<> hits(Numbers numbers) {
  const std::int64_t each = numbers[0] / Reader::kKeys * Reader::kKeys;
  const auto cache = Squares::create();
  const auto readers = amulet::Group<Reader>::create();
  const std::int64_t once =
      co_await readers.reduce<&Reader::read>(amulet::op::sum, cache, Reader::kKeys);
  const Stopwatch stopwatch;
  const std::int64_t sum = co_await readers.reduce<&Reader::read>(amulet::op::sum, cache, each);
  report("hits", stopwatch.nanoseconds_each(std::max<std::int64_t>(each, 1)), "ns/hit");
  require_equal("the sum of the values", sum, each / Reader::kKeys * once);
}

}  // namespace bench
