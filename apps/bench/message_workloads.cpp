// The workloads that measure point-to-point messages.
#include <cmath>
#include <span>

#include "apps/bench/workload.hpp"

namespace bench {
namespace {

class Runner : public amulet::Element<Runner> {
 public:
  explicit Runner(int count) : next_((my_index() + 1) % count) {}

  void start(std::int64_t hops, const amulet::Callback<>& done) {
    done_ = done;
    my_array()[next_].send<&Runner::hop>(hops - 1);
  }
  void hop(std::int64_t left) {
    ++visits_;
    if (left == 0) return done_();
    my_array()[next_].send<&Runner::hop>(left - 1);
  }
  bool visited(std::int64_t laps) const { return visits_ == laps; }

 private:
  int next_;
  std::int64_t visits_ = 0;
  amulet::Callback<> done_;
};

class Player : public amulet::Element<Player> {
 public:
  void serve(std::size_t bytes, std::int64_t trips, const amulet::Callback<double>& done) {
    ball_.resize(bytes);
    for (std::size_t i = 0; i < bytes; ++i) ball_[i] = static_cast<char>(i % 127);
    trips_ = trips_left_ = trips;
    done_ = done;
    stopwatch_ = {};  // As in plain MPI, making and checking the payload are not timed.
    my_array()[1].send<&Player::hit>(ball_);
  }
  void hit(std::span<const char> ball) {
    if (my_index() == 0 && --trips_left_ == 0) return finish(ball);
    my_array()[1 - my_index()].send<&Player::hit>(ball);
  }

 private:
  void finish(std::span<const char> ball) const {
    const double each = stopwatch_.nanoseconds_each(2 * trips_);
    require_equal("the payload being intact", std::ranges::equal(ball, ball_), true);
    done_(each);
  }

  std::vector<char> ball_;
  std::int64_t trips_ = 0;
  std::int64_t trips_left_ = 0;
  Stopwatch stopwatch_;
  amulet::Callback<double> done_;
};

class Bucket : public amulet::Element<Bucket> {
 public:
  void update(std::uint64_t key, std::uint64_t value) {
    table_ ^= key + value;
    ++count_;
  }
  std::int64_t count() const { return count_; }
  std::uint64_t table() const { return table_; }

 private:
  std::uint64_t table_ = 0;
  std::int64_t count_ = 0;
};

class Source : public amulet::Branch<Source> {
 public:
  /// Returns what the buckets' tables must come to.
  amulet::Task<std::uint64_t> flood(amulet::Array<Bucket> buckets, std::int64_t count) const {
    const std::uint64_t size = buckets.size();
    std::uint64_t random = 88172645463325252UL + my_index();
    std::uint64_t table = 0;
    for (; count > 0; --count) {
      random ^= random << 13;
      random ^= random >> 7;
      random ^= random << 17;
      buckets[static_cast<int>(random % size)].send<&Bucket::update>(random, 1);
      table ^= random + 1;
      co_await amulet::throttle();
    }
    co_return table;
  }
};

double stencil_update(double own, double neighbours, std::int64_t work) {
  double value = (own + neighbours) / 3;
  for (std::int64_t i = 0; i < work; ++i) value = value * 0.999 + 0.001;
  return value;
}

class Point : public amulet::Element<Point> {
 public:
  amulet::Inbox<double> halo;

  amulet::Task<double> advance(int steps, std::int64_t work) {
    const int count = my_array().shape();
    const amulet::Proxy<Point> right = my_array()[(my_index() + 1) % count];
    const amulet::Proxy<Point> left = my_array()[(my_index() + count - 1) % count];
    double value = my_index() + 1;
    for (int step = 0; step < steps; ++step) {
      const amulet::Tag tag{step};
      right.send<&Point::halo>(tag, value);
      left.send<&Point::halo>(tag, value);
      const double first = co_await halo.receive(tag);
      const double second = co_await halo.receive(tag);
      value = stencil_update(value, first + second, work);
    }
    co_return value;
  }
};

}  // namespace

amulet::Task<> ring(Numbers numbers) {
  const auto count = static_cast<int>(numbers[0]);
  const std::int64_t laps = numbers[1];
  const auto runners = co_await make_array<Runner>(count, count);
  const Stopwatch stopwatch;
  amulet::Promise<> done;
  runners[0].send<&Runner::start>(count * laps, done.callback());
  co_await done.future();
  const double each = stopwatch.nanoseconds_each(count * laps);
  require_equal("every element having had every lap",
                co_await runners.reduce<&Runner::visited>(amulet::op::logical_and, laps), true);
  report("ring", each, "ns/hop");
}

amulet::Task<> pingpong(Numbers numbers) {
  const auto players = co_await make_array<Player>(2);
  double each = 0;
  for (const std::int64_t trips : {std::int64_t{100}, numbers[1]}) {  // The first warms up.
    amulet::Promise<double> time;
    players[0].send<&Player::serve>(numbers[0], trips, time.callback());
    each = co_await time.future();
  }
  report("pingpong", each, "ns/one-way");
}

amulet::Task<> flood(Numbers numbers) {
  const std::int64_t count = numbers[1];
  const auto sources = amulet::Group<Source>::create();
  const auto buckets = co_await make_array<Bucket>(numbers[0]);
  const Stopwatch stopwatch;
  auto sent = sources.reduce<&Source::flood>(amulet::op::bit_xor, buckets, count);
  co_await amulet::quiescence();
  const double each = stopwatch.nanoseconds_each(count);
  require_equal("the number of updates", co_await buckets.reduce<&Bucket::count>(amulet::op::sum),
                count * amulet::num_pes());
  const std::uint64_t table = co_await buckets.reduce<&Bucket::table>(amulet::op::bit_xor);
  require_equal("the table", table, co_await sent);
  report("flood", each, "ns/message/PE");
}

amulet::Task<> stencil(Numbers numbers) {
  const std::int64_t count = numbers[0];
  const std::int64_t steps = numbers[1];
  const std::int64_t work = numbers[2];
  const auto points = co_await make_array<Point>(count);
  const Stopwatch stopwatch;
  const double sum = co_await points.reduce<&Point::advance>(amulet::op::sum, steps, work);
  const double each = stopwatch.nanoseconds_each(steps * count) * amulet::num_pes();
  // Averaging keeps the mean, and each unit of work moves it a thousandth of the way to 1.
  const auto size = static_cast<double>(count);
  const double mean = 1 + (size - 1) / 2 * std::pow(0.999, static_cast<double>(steps * work));
  require_equal("the mean being right", std::abs(sum / size / mean - 1) < 1e-9, true);
  report("stencil", each, "ns/task");
}

}  // namespace bench
