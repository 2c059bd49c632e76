// What the outbox promises: refusals that change nothing, paced bursts, and sends from a pup.
#include "amulet/runtime/scheduler/pe.hpp"
#include "tests/runtime/api/checks.hpp"

namespace outbox {
namespace {

using namespace amulet;
using namespace test;
using namespace std::chrono_literals;
using Text = std::vector<char>;

Setup limited(Setup setup, const char* size) {
  setup.flags.insert(setup.flags.end(), {"+buffer-limit", size});
  return setup;
}

struct Counter : Element<Counter> {
  Counter() = default;
  explicit Counter(const Text& /*text*/) : count(1) {}
  void pup(auto& p) { p | count; }
  void take(const Text& /*text*/) { ++count; }
  int taken() const { return count; }

  int count = 0;
};

struct Messenger : Chare<Messenger> {
  Messenger(Proxy<Counter> counter, const Text& /*text*/) {
    counter.send<&Counter::take>(Text());
    destroy();
  }
};

TEST_CASE("an operation that throws at the limit has done nothing, and the job goes on") {
  struct Verb {
    const char* name;
    int deliveries;
    void (*send)(const Array<Counter>& counters, Text&& text, int serial);
  };
  using All = const Array<Counter>&;
  const std::vector<Verb> verbs{
      {"send", 1, [](All a, Text&& t, int) { a[0].send<&Counter::take>(std::move(t)); }},
      {"remote", 1, [](All a, Text&& t, int) { a[1].send<&Counter::take>(std::move(t)); }},
      {"call", 1, [](All a, Text&& t, int) { a[1].call<&Counter::take>(std::move(t)); }},
      {"priority", 1,
       [](All a, Text&& t, int i) { a[0].with(Priority{i}).send<&Counter::take>(std::move(t)); }},
      {"callback", 1, [](All a, Text&& t, int) { a[1].callback<&Counter::take>()(std::move(t)); }},
      {"broadcast", 2, [](All a, Text&& t, int) { a.broadcast<&Counter::take>(std::move(t)); }},
      {"call on all", 2, [](All a, Text&& t, int) { a.call<&Counter::take>(std::move(t)); }},
      {"section", 2,
       [](All a, Text&& t, int) { a.section({0, 1}).broadcast<&Counter::take>(std::move(t)); }},
      {"strategy", 1,
       [](All a, Text&& t, int) {
         a.via("limit", comlib::Streaming{})[1].send<&Counter::take>(std::move(t));
       }},
      {"insert", 1, [](All a, Text&& t, int i) { a.insert(2 + i, std::move(t)); }},
      {"spawn", 1, [](All a, Text&& t, int) { spawn<Messenger>(a[1], std::move(t)); }},
  };
  struct AtEnds {
    int operator()(int index, int pes) const { return index == 1 ? pes - 1 : 0; }
  };
  for (const Verb& verb : verbs) {
    for (const std::size_t size : {1000, 100'000}) {
      INFO(verb.name, " of ", size);
      std::vector<Setup> all{simulated(2, size), simulated(3, size + 1, size > 1000)};
      // A real receiver might keep up for ever, so there only this PE's own queue is filled.
      if (under_mpirun()) all.clear();
      if (verb.deliveries == 2 || &verb == verbs.data())
        all.push_back(setups_with_peers(0).front());
      for (const Setup& setup : all) {
        succeed(limited(setup, "2M"), [&]() -> Task<> {
          const auto counters = Array<Counter>::create_empty(with(Map{AtEnds{}}));
          co_await counters.insert_all({0, 1});
          int sent = 0;
          Text text;
          const std::string error = error_of([&] {
            for (;; ++sent) {
              text.assign(size, 'x');
              verb.send(counters, std::move(text), sent);
            }
          });
          CHECK(error == Has{"hold more than the limit"});
          CHECK(text.size() == size);
          co_await quiescence();
          CHECK(co_await counters.reduce<&Counter::taken>(op::sum) == sent * verb.deliveries);
        });
      }
    }
  }
}

struct Announcer : Element<Announcer> {
  Announcer() = default;
  Announcer(Proxy<Counter> counter, const Text& /*text*/) { counter.send<&Counter::take>(Text()); }
  void pup(auto& p) { p | load; }
  void move_with(std::size_t bytes, Proxy<Counter> counter) {
    load.resize(bytes);
    migrate(last_pe());
    counter.send<&Counter::take>(Text(2000));
  }

  Text load;
};

TEST_CASE("the runtime's own bursts do not hit the limit, nor make the program's sends hit it") {
  for (const Setup& setup : setups(3, false)) {
    succeed(limited(setup, "1M"), []() -> Task<> {
      const auto counter = Array<Counter>::create(1)[0];
      const auto many = Array<Announcer>::create_empty();
      co_await many.insert_all(std::views::iota(0, 10'000), counter, Text(500));
      const auto heavy = Array<Announcer>::create(with(OnPe{0}), 40);
      co_await heavy.call<&Announcer::move_with>(400'000, counter);
      co_await quiescence();
      CHECK(co_await counter.call<&Counter::taken>() == 10'040);
      CHECK(detail::this_pe().outbox.backlog() < 100'000);
    });
  }
}

struct Dripper : Element<Dripper> {
  void drip(Proxy<Counter> counter, int count) const {
    for (int i = 0; i < count; ++i) {
      counter.send<&Counter::take>(Text(i % 40));
      detail::this_pe().outbox.flush();
    }
  }
};

TEST_CASE("small messages that leave one by one count as small while they wait for credit") {
  for (const Setup& setup : setups(3, false)) {
    succeed(limited(setup, "1M"), []() -> Task<> {
      const auto counter = Array<Counter>::create(1)[0];
      co_await Array<Dripper>::create(with(OnPe{last_pe()}), 1).call<&Dripper::drip>(counter, 3000);
      co_await quiescence();
      CHECK(co_await counter.call<&Counter::taken>() == 3000);
    });
  }
}

TEST_CASE("a large insert_all leaves a slice at a time" * doctest::test_suite("alone")) {
  succeed(simulated(2, 0), []() -> Task<> {
    const auto counter = Array<Counter>::create(1)[0];
    co_await Array<Announcer>::create_empty().insert_all(std::views::iota(0, 20'000), counter,
                                                         Text(1000));
    CHECK(detail::this_pe().outbox.high_water() < 2'000'000);  // They come to 20 MB.
  });
}

/// In one process only.
int results_seen = 0;

struct Contributor : Element<Contributor> {
  /// Returns how far it has been ahead of the results.
  Task<int> produce(int rounds, Duration pause) {
    const std::vector<double> values(128, 1.0);
    int lead = 0;
    for (int round = 0; round < rounds; ++round) {
      contribute(op::sum, values, my_array()[1].callback<&Contributor::result>());
      co_await throttle();
      if (pause != Duration::zero()) co_await sleep(pause);
      lead = std::max(lead, round - results_seen);
    }
    co_return lead;
  }
  void result(const std::vector<double>& sums) const { results_seen += sums[0] == 3 ? 1 : 0; }
};

TEST_CASE("throttle bounds a member's lead over the results, and over slower members" *
          doctest::test_suite("alone")) {
  constexpr int kRounds = 6000;
  for (const std::uint64_t seed : seeds(6)) {
    succeed(simulated(1 + static_cast<int>(seed % 3), seed), [=]() -> Task<> {
      results_seen = 0;
      const auto members = Array<Contributor>::create(3);
      const auto leads = co_await when_all(
          members[0].call<&Contributor::produce>(kRounds, 0us),
          members[1].call<&Contributor::produce>(kRounds, seed % 2 == 0 ? 0us : 30us),
          members[2].call<&Contributor::produce>(kRounds, 0us));
      co_await quiescence();
      CHECK(results_seen == kRounds);
      CHECK(std::max({std::get<0>(leads), std::get<1>(leads), std::get<2>(leads)}) < 1500);
    });
  }
}

TEST_CASE("a throttled member goes on if the others wait for it to finish" *
          doctest::test_suite("alone")) {
  succeed(simulated(2, 0), []() -> Task<> {
    results_seen = 0;
    const auto members = Array<Contributor>::create(3);
    for (const int i : {2, 0, 1}) co_await members[i].call<&Contributor::produce>(3000, 0us);
    co_await quiescence();
    CHECK(results_seen == 3000);
  });
}

struct Listener;

/// Its pup sends to the object that it is on its way to, in each way that a message can go.
struct Chatty {
  void pup(auto& p);

  std::int64_t first = 1;
  std::int64_t second = 2;
  Proxy<Listener> listener;
};

struct Listener : Element<Listener> {
  void start() const {
    for (int i = 0; i < 40; ++i) {
      const Proxy<Listener> to = my_array()[i % 2].with(Priority{(i % 3) - 1});
      to.send<&Listener::take>(Chatty{.listener = to}, i);
    }
  }
  void take(const Chatty& chatty, int i) { total += chatty.first + chatty.second + i; }
  void note(const Ints& values) { notes += values.back(); }
  std::pair<std::int64_t, int> read() const { return {total, notes}; }

  std::int64_t total = 0;
  int notes = 0;
};

void Chatty::pup(auto& p) {
  p | first;
  if constexpr (std::is_same_v<decltype(p), detail::Packer&>) {
    print("packing\n");
    listener.send<&Listener::note>(Ints{1});
    listener.send<&Listener::note>(Ints(5000, 1));
  }
  p | second;
}

TEST_CASE("a pup that prints or sends damages no message") {
  for (const Setup& setup : setups(8)) {
    const std::string output = succeed(setup, []() -> Task<> {
      const auto listeners = Array<Listener>::create(2);
      co_await listeners[1].call<&Listener::start>();
      co_await quiescence();
      const auto [total, notes] = co_await listeners.reduce<&Listener::read>(op::sum);
      CHECK(total == (40 * 3) + (40 * 39 / 2));
      CHECK(notes == 80);
    });
    if (!under_mpirun()) CHECK(output.size() == 40 * std::string("packing\n").size());
  }
}

struct Fragile {
  void pup(auto& p) {
    p | value;
    if (std::is_same_v<decltype(p), detail::Packer&> && value < 0) throw Error("negative");
  }

  int value = 0;
};

struct Shelf : Element<Shelf> {
  void put(const Fragile& item) { total += item.value; }
  int read() const { return total; }

  int total = 0;
};

TEST_CASE("a send whose pup throws was not sent, at any priority") {
  everywhere(
      []() -> Task<> {
        const auto shelves = Array<Shelf>::create(2);
        co_await shelves.ready();
        for (int i = 0; i < 600; ++i) {
          const auto shelf = shelves[i % 2].with(Priority{(i % 5) - 2});
          CHECK(error_of([&] { shelf.call<&Shelf::put>(Fragile{-1}); }) == "negative");
          if (i % 5 != 0 && i % 5 != 4) shelf.send<&Shelf::put>(Fragile{1});
        }
        co_await quiescence();
        CHECK(co_await shelves.reduce<&Shelf::read>(op::sum) == 360);
      },
      4);
}

TEST_CASE("within a process, a large vector that is not moved is copied once" *
          doctest::test_suite("alone")) {
  succeed(simulated(1, 0), []() -> Task<> {
    const Ints face = count_to(4096);
    auto staged = detail::stage<Ints>(face);
    const detail::OwnedBody body = detail::pack_apart(true, staged);
    const void* copy = body.parts.at(0).data();
    const detail::Body view = body.view();
    const Ints received = detail::BodyReader(view, true).read<Ints>();
    CHECK(received == face);
    CHECK(received.data() == copy);
    co_return;
  });
}

}  // namespace
}  // namespace outbox
