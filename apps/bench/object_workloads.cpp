// The workloads that measure making and moving objects.
#include <unistd.h>

#include <algorithm>
#include <amulet/moving.hpp>
#include <array>
#include <fstream>

#include "apps/bench/workload.hpp"

namespace bench {
namespace {

class Nomad : public amulet::Element<Nomad> {
 public:
  void start(std::int64_t moves, std::size_t bytes, const amulet::Callback<bool>& done) {
    left_ = moves;
    last_pe_ = static_cast<int>((amulet::my_pe() + moves) % amulet::num_pes());
    done_ = done;
    state_.assign(bytes, static_cast<char>(my_index()));
    self().send<&Nomad::move>();
  }
  void move() {
    if (left_-- > 0) return migrate((amulet::my_pe() + 1) % amulet::num_pes());
    const bool intact =
        std::ranges::count(state_, static_cast<char>(my_index())) == std::ssize(state_);
    contribute(amulet::op::logical_and, intact && amulet::my_pe() == last_pe_, done_);
  }
  void after_migration() { self().send<&Nomad::move>(); }

  void pup(auto& p) { p | left_ | last_pe_ | done_ | state_; }

 private:
  std::int64_t left_ = 0;
  int last_pe_ = 0;
  amulet::Callback<bool> done_;
  std::vector<char> state_;
};

/// Its own state is as large as that of the peers' element.
struct Newborn : amulet::Element<Newborn> {
  using State = std::array<std::int64_t, 19>;

  explicit Newborn(int first) : state{first} {}
  std::int64_t first() const { return state[0]; }

  State state;
};

struct Gauge : amulet::NodeBranch<Gauge> {
  std::int64_t resident_bytes() const {
    std::int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * sysconf(_SC_PAGESIZE);
  }
};

class Fib : public amulet::Chare<Fib> {
 public:
  Fib(int n, amulet::Proxy<Fib> parent) : parent_(std::move(parent)) {
    if (n < 2) {
      pending_ = 1;
      self().send<&Fib::result>(n);
      return;
    }
    amulet::spawn<Fib>(n - 1, self());
    amulet::spawn<Fib>(n - 2, self());
  }
  Fib(int n, const amulet::Callback<std::int64_t>& done) : Fib(n, amulet::Proxy<Fib>()) {
    done_ = done;
  }

  void result(std::int64_t value) {
    total_ += value;
    if (--pending_ > 0) return;
    parent_ ? parent_.send<&Fib::result>(total_) : done_(total_);
    destroy();
  }

 private:
  amulet::Proxy<Fib> parent_;
  amulet::Callback<std::int64_t> done_;
  int pending_ = 2;
  std::int64_t total_ = 0;
};

struct Strider : amulet::Element<Strider> {
  amulet::Task<std::int64_t> stride(std::int64_t count) {
    for (; passed < count; ++passed) co_await amulet::move_point<&Strider::stride>(count);
    co_return passed;
  }
  void pup(auto& p) { p | passed; }

  std::int64_t passed = 0;
};

}  // namespace

amulet::Task<> points(Numbers numbers) {
  const auto striders = co_await make_array<Strider>(1);
  const Stopwatch stopwatch;
  require_equal("the number passed", co_await striders[0].call<&Strider::stride>(numbers[0]),
                numbers[0]);
  report("points", stopwatch.nanoseconds_each(numbers[0]), "ns/point");
}

amulet::Task<> migrate(Numbers numbers) {
  if (amulet::num_pes() < 2) throw amulet::Error("migrate needs two PEs or more");
  const auto nomads = co_await make_array<Nomad>(numbers[0]);
  const Stopwatch stopwatch;
  amulet::Promise<bool> arrived;
  nomads.broadcast<&Nomad::start>(numbers[1], numbers[2], arrived.callback());
  require_equal("every element having arrived intact", co_await arrived.future(), true);
  report("migrate", stopwatch.nanoseconds_each(numbers[0] * numbers[1]), "ns/migration");
}

amulet::Task<> create(Numbers numbers) {
  const std::int64_t count = numbers[0];
  const auto gauges = amulet::NodeGroup<Gauge>::create();
  const std::int64_t before = co_await gauges.reduce<&Gauge::resident_bytes>(amulet::op::sum);
  const Stopwatch stopwatch;
  const auto array = co_await make_array<Newborn>(count, 1);
  const double each = stopwatch.nanoseconds_each(count);
  const std::int64_t after = co_await gauges.reduce<&Gauge::resident_bytes>(amulet::op::sum);
  require_equal("the number of elements", co_await array.reduce<&Newborn::first>(amulet::op::sum),
                count);
  report("create", each, "ns/element");
  report("create",
         static_cast<double>(after - before) / static_cast<double>(count) - sizeof(Newborn::State),
         "runtime-bytes/element");
}

amulet::Task<> fib(Numbers numbers) {
  constexpr std::int64_t kLargest = 60;
  if (numbers[0] > kLargest) throw amulet::Error("fib takes an N of at most 60");
  std::int64_t value = 0;
  std::int64_t next = 1;
  for (std::int64_t i = 0; i < numbers[0]; ++i) value = std::exchange(next, value + next);
  const Stopwatch stopwatch;
  amulet::Promise<std::int64_t> done;
  amulet::spawn<Fib>(static_cast<int>(numbers[0]), done.callback());
  require_equal("the Fibonacci number", co_await done.future(), value);
  report("fib", stopwatch.nanoseconds_each(2 * next - 1), "ns/chare");
}

}  // namespace bench
