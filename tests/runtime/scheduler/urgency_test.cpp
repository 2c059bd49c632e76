// A busy PE hears urgent messages and the job's end, whatever fills its queue.
#include <thread>

#include "amulet/runtime/scheduler/pe.hpp"
#include "tests/runtime/api/checks.hpp"

namespace urgency {
namespace {

using namespace amulet;
using namespace test;
using namespace std::chrono_literals;

enum class Filler : std::uint8_t {
  own_sends,
  prioritized_sends,
  others_sends,
  others_prioritized_sends,
  streamed_sends,
  broadcast,
  section,
  yields,
  allreduce,
  spawns,
};

constexpr int kFillers = static_cast<int>(Filler::spawns) + 1;

struct Job;

/// The busy PE's count of long methods. Once it is stopped, they are short.
struct Desk : Branch<Desk> {
  void work() {
    if (stopped) return;
    ++done;
    if (!detail::this_pe().process.simulated) return std::this_thread::sleep_for(1ms);
    detail::this_pe().transport.spend(1ms);
  }
  int count() const { return done; }
  int stop() {
    stopped = true;
    return done;
  }
  void fill(Array<Job> jobs, Filler filler) const;

  int done = 0;
  bool stopped = false;
};

struct Job : Element<Job> {
  explicit Job(Group<Desk> desks) : desks(desks) {}
  void work() const { desks.local()->work(); }
  Task<> work_after_yield() {
    co_await yield();
    work();
  }
  Task<> work_after_barrier() {
    co_await allreduce();
    work();
  }

  Group<Desk> desks;
};

struct Errand : Chare<Errand> {
  explicit Errand(Group<Desk> desks) {
    if (my_pe() == last_pe()) desks.local()->work();
    destroy();
  }
};

void Desk::fill(Array<Job> jobs, Filler filler) const {
  const int size = jobs.shape();
  if (filler == Filler::broadcast) return jobs.broadcast<&Job::work>();
  if (filler == Filler::section) return jobs.section(0, size, 1).broadcast<&Job::work>();
  if (filler == Filler::allreduce) return jobs.broadcast<&Job::work_after_barrier>();
  if (filler == Filler::streamed_sends) jobs = jobs.via("fill", comlib::Streaming{});
  if (filler == Filler::prioritized_sends || filler == Filler::others_prioritized_sends) {
    jobs = jobs.with(Priority{3});
  }
  for (int i = 0; i < size; ++i) {
    if (filler == Filler::spawns) {
      spawn<Errand>(with(OnPe{last_pe()}), my_array());
    } else if (filler == Filler::yields) {
      jobs[i].send<&Job::work_after_yield>();
    } else {
      jobs[i].send<&Job::work>();
    }
  }
}

/// Gives the last PE `count` long methods, and returns its desk once it has started on them.
Task<Proxy<Desk>> keep_busy(Filler filler, int count) {
  const auto desks = Group<Desk>::create();
  const auto jobs = Array<Job>::create(with(OnPe{last_pe()}), count, desks);
  co_await jobs.ready();
  const bool from_afar = filler >= Filler::others_sends && filler <= Filler::streamed_sends;
  desks[from_afar ? 0 : last_pe()].send<&Desk::fill>(jobs, filler);
  const Proxy<Desk> desk = desks[last_pe()].with(Priority{-10});
  while (co_await desk.call<&Desk::count>() == 0) co_await sleep(100us);
  co_return desk;
}

Setup calm(std::uint64_t seed) { return {{"+p2", fmt::format("+simulate={}", seed)}}; }

TEST_CASE("an urgent call waits for about one long method" * doctest::test_suite("alone")) {
  for (const std::uint64_t seed : seeds(kFillers * 3)) {
    const auto filler = static_cast<Filler>(seed % kFillers);
    succeed(calm(seed), [=]() -> Task<> {
      const Proxy<Desk> desk = co_await keep_busy(filler, 500);
      int before = co_await desk.call<&Desk::count>();
      CHECK(before < 20);
      for (int call = 0; call < 20; ++call) {
        const int after = co_await desk.call<&Desk::count>();
        CHECK(after - std::exchange(before, after) <= 2);
      }
      co_await quiescence();
      CHECK(co_await desk.call<&Desk::count>() == 500);
    });
  }
}

TEST_CASE("the job's end waits for about one long method" * doctest::test_suite("alone")) {
  for (int filler = 0; filler < kFillers; ++filler) {
    struct Clock : Branch<Clock> {
      ~Clock() { print("{}\n", my_pe() == last_pe() ? now() / 1ms : 0); }
    };
    const std::string times = succeed(calm(filler), [=]() -> Task<> {
      co_await Group<Clock>::create().ready();
      co_await keep_busy(static_cast<Filler>(filler), 500);
    });
    CHECK(std::stoi(times) > 0);
    CHECK(std::stoi(times) < 20);
  }
}

TEST_CASE("an urgent call passes a full ring, a full window and a long queue") {
  // Its records fill any ring or window, and its methods would take minutes.
  constexpr int kCount = 300'000;
  for (int filler = 0; filler < kFillers; ++filler) {
    INFO("filler ", filler);
    const bool from_afar = filler == static_cast<int>(Filler::others_sends);
    const int count = from_afar ? kCount : kCount / 20;
    succeed(setups_with_peers(0).front(), [=]() -> Task<> {
      const Proxy<Desk> desk = co_await keep_busy(static_cast<Filler>(filler), count);
      CHECK(co_await desk.call<&Desk::stop>() < 10'000);
    });
  }
}

struct Search : Element<Search> {
  void seed(int frontier) {
    while (frontier-- > 0) visit(0);
  }
  void visit(int depth) {
    if (!stopped) self().with(Priority{depth + 1}).send<&Search::visit>(depth + 1);
  }
  void stop() { stopped = true; }

  bool stopped = false;
};

TEST_CASE("a search that never ends by itself hears that it is to stop, and that the job has") {
  for (const bool stops : {true, false}) {
    Setup setup = setups_with_peers(0).front();
    setup.flags.insert(setup.flags.end(), {"+buffer-limit", "32M"});
    succeed(setup, [=]() -> Task<> {
      const auto search = Array<Search>::create(with(OnPe{last_pe()}), 1)[0];
      co_await search.call<&Search::seed>(400'000);
      if (!stops) co_return;
      co_await search.with(Priority{-1}).call<&Search::stop>();
      co_await quiescence();
    });
  }
}

struct Asker : Element<Asker> {
  Task<int> ask(Proxy<Desk> idle, Proxy<Desk> own) const {
    const int before = own.local()->done;
    co_await idle.with(Priority{-10}).call<&Desk::count>();
    co_return own.local()->done - before;
  }
};

TEST_CASE("the answer to an urgent call is urgent too" * doctest::test_suite("alone")) {
  succeed(calm(0), []() -> Task<> {
    const auto askers = Array<Asker>::create(2);
    const auto idle = Group<Desk>::create()[0];
    const Proxy<Desk> busy = co_await keep_busy(Filler::broadcast, 500);
    CHECK(co_await askers[1].with(Priority{-10}).call<&Asker::ask>(idle, busy) <= 2);
  });
}

}  // namespace
}  // namespace urgency
