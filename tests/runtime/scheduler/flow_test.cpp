// Messages of every size, floods, and the bounds on memory.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <thread>

#include "amulet/runtime/api/settings.hpp"
#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;
using namespace std::chrono_literals;

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = kKiB * kKiB;

/// Its length is prime, so that a piece in the wrong place shows.
std::string_view noise_for(std::size_t size) {
  constexpr std::size_t kPeriod = 65521;
  static const std::string noise = [] {
    std::string text(2 * kPeriod, 0);
    std::uint32_t state = 1;
    for (char& letter : text) letter = static_cast<char>((state = state * 69069 + 1) >> 24);
    return text;
  }();
  return std::string_view(noise).substr(size % kPeriod, kPeriod);
}

std::string payload(std::size_t size) {
  std::string text;
  text.reserve(size);
  while (text.size() < size) text += noise_for(size).substr(0, size - text.size());
  return text;
}

bool is_payload(std::string_view text, std::size_t size) {
  const std::string_view noise = noise_for(size);
  for (std::size_t at = 0; at < text.size(); at += noise.size()) {
    if (!noise.starts_with(text.substr(at, noise.size()))) return false;
  }
  return text.size() == size;
}

struct Porter : Element<Porter> {
  void pup(auto& p) { p | load | intact; }

  void look(std::string_view text, std::size_t size) { intact += is_payload(text, size) ? 1 : 0; }
  std::string echo(std::string text) const { return text; }
  void carry(std::size_t size, int pe) {
    load = payload(size);
    migrate(pe);
  }
  bool unload(std::size_t size, int pe) {
    return is_payload(std::exchange(load, {}), size) && pe == my_pe();
  }
  int take_count() { return std::exchange(intact, 0); }
  void flood(int count, std::size_t size) {
    const std::string text = payload(size);
    for (int i = 0; i < count; ++i) my_array()[1 - my_index()].send<&Porter::look>(text, size);
  }

  std::string load;
  int intact = 0;
};

struct AtBothEnds {
  int operator()(int index, int num_pes) const { return index * (num_pes - 1); }
};

/// For the heavy cases. Under mpirun, each process would repeat the simulation.
std::vector<Setup> real_and_simulated(int simulated_pes) {
  std::vector<Setup> all{setups_with_peers(0).front()};
  if (!under_mpirun()) all.push_back(simulated(simulated_pes, 0));
  return all;
}

Array<Porter> two_porters() { return Array<Porter>::create(with(Map{AtBothEnds{}}), 2); }

Task<> send_broadcast_and_migrate(Array<Porter> porters, std::size_t size) {
  porters[1].send<&Porter::look>(payload(size), size);
  co_await quiescence();
  co_await porters.call<&Porter::look>(payload(size), size);
  CHECK_MESSAGE(co_await porters.reduce<&Porter::take_count>(op::sum) == 3, size);
  co_await porters[0].call<&Porter::carry>(size, last_pe());
  CHECK_MESSAGE(co_await porters[0].call<&Porter::unload>(size, last_pe()), size);
  co_await porters[0].call<&Porter::carry>(0, 0);
}

TEST_CASE("messages arrive whole at each size around every limit, and empty") {
  constexpr std::size_t kChunk = 48 * kKiB;
  constexpr std::size_t kOverhead = 96;  // More than the headers and fields of any of these.
  for (const std::size_t ring : {16 * kKiB, 512 * kKiB}) {
    for (Setup setup : setups(2, false)) {
      setup.adjust = [=](detail::Settings& settings) {
        settings.machine.chunk_bytes = kChunk;
        settings.machine.ring_bytes = ring;
      };
      succeed(setup, []() -> Task<> {
        const Array<Porter> porters = two_porters();
        for (const std::size_t limit : {kOverhead, 512UL, 4 * kKiB, 8 * kKiB, 16 * kKiB, 32 * kKiB,
                                        kChunk, 2 * kChunk, 128 * kKiB}) {
          std::vector<Future<std::string>> echoes;
          for (std::size_t size = limit - kOverhead; size <= limit + 1; ++size) {
            const std::string text = payload(size);
            porters[1].send<&Porter::look>(text, size);
            porters[1].with(Priority{1}).send<&Porter::look>(text, size);
            porters.broadcast<&Porter::look>(text, size);
            echoes.push_back(porters[1].call<&Porter::echo>(payload(size)));
          }
          for (std::size_t size = limit - kOverhead; Future<std::string> & echo : echoes) {
            CHECK_MESSAGE(is_payload(co_await echo, size), size);
            ++size;
          }
          co_await quiescence();
          CHECK(co_await porters.reduce<&Porter::take_count>(op::sum) == 4 * echoes.size());
          co_await send_broadcast_and_migrate(porters, limit);
        }
      });
    }
  }
}

TEST_CASE("2 GiB and a byte arrive as a send, a broadcast and a migrant" * doctest::skip()) {
  succeed({{under_mpirun() ? "+ppn=1" : "+p2"}},
          [] { return send_broadcast_and_migrate(two_porters(), 2048 * kMiB + 1); });
}

TEST_CASE("two PEs that send each other 100 MB, or flood each other from one method, finish") {
  for (const Setup& setup : real_and_simulated(2)) {
    succeed(setup, []() -> Task<> {
      const Array<Porter> porters = two_porters();
      for (const auto& [count, size] : {std::pair{1, 100 * kMiB}, {200'000, 8}, {2000, 20'000}}) {
        porters.broadcast<&Porter::flood>(count, size);
        co_await quiescence();
        CHECK(co_await porters[0].call<&Porter::take_count>() == count);
        CHECK(co_await porters[1].call<&Porter::take_count>() == count);
      }
    });
  }
}

/// Tells a producer in the same process how far it is ahead.
std::atomic<int> consumed{0};

struct Consumer : Chare<Consumer> {
  void consume(int number) {
    sum += number;
    if (++count % 4096 != 0) return;
    consumed = count;
    compute_for(100us);
  }
  std::int64_t total() const { return sum; }

  int count = 0;
  std::int64_t sum = 0;
};

Task<> produce(int pe, int count, int priority) {
  const auto consumer = spawn<Consumer>(with(OnPe{pe})).with(Priority{priority});
  consumed = 0;
  int lead = 0;
  for (int i = 0; i < count; ++i) {
    consumer.send<&Consumer::consume>(i);
    co_await throttle();
    if (i % 1024 == 0) lead = std::max(lead, i - consumed);
  }
  co_await quiescence();
  CHECK(co_await consumer.call<&Consumer::total>() == std::int64_t{count} * (count - 1) / 2);
  if (!under_mpirun()) CHECK(lead < 400'000);
}

Setup with_limit(Setup setup, const char* size) {
  setup.flags.insert(setup.flags.end(), {"+buffer-limit", size});
  return setup;
}

TEST_CASE("a producer that throttles stays within a small bound") {
  const Setup real = setups_with_peers(0).front();
  succeed(with_limit(real, "1M"),
          [] { return produce(last_pe(), under_mpirun() ? 1'000'000 : 10'000'000, 0); });
  succeed(with_limit(real, "32M"), [] { return produce(last_pe(), 500'000, 1); });
  if (under_mpirun()) return;
  for (const int pe : {0, 1}) {
    succeed(with_limit(simulated(2, 0), "1M"), [=] { return produce(pe, 500'000, 0); });
  }
}

struct Sink : Element<Sink> {
  void pup(auto& p) { p | count; }
  void take(std::string_view /*text*/) { ++count; }
  void take_and_roam(std::string_view /*text*/) {
    if (++count % 100 == 0) migrate((my_pe() + 1) % num_pes());
  }
  int taken() const { return count; }
  int count = 0;
};

struct Mayfly : Chare<Mayfly> {
  Mayfly(Proxy<Sink> sink, const std::string& /*text*/) {
    sink.send<&Sink::take>("");
    destroy();
  }
};

TEST_CASE("throttle also bounds calls, broadcasts, multicasts, spawns and sends that chase") {
  using Verb = void (*)(const Array<Sink>&, const std::string&);
  const std::vector<std::pair<std::string, Verb>> verbs{
      {"call", [](auto& sinks, auto& text) { sinks[3].template call<&Sink::take>(text); }},
      {"broadcast", [](auto& sinks, auto& text) { sinks.template broadcast<&Sink::take>(text); }},
      {"multicast",
       [](auto& sinks, auto& text) {
         sinks.section({1, 3}).template broadcast<&Sink::take>(text);
       }},
      {"moving target",
       [](auto& sinks, auto& text) { sinks[3].template send<&Sink::take_and_roam>(text); }},
      {"spawn", [](auto& sinks, auto& text) { spawn<Mayfly>(sinks[3], text); }},
  };
  for (const auto& [name, verb] : verbs) {
    INFO(name);
    for (const Setup& setup : real_and_simulated(4)) {
      // 40 MB in all. A PE that passes messages on may hold a few windows of them.
      const Ending ending = run_job(with_limit(setup, "24M"), [&]() -> Task<> {
        const auto sinks = Array<Sink>::create(4);
        const std::string text(4000, 'x');
        for (int i = 0; i < 10'000; ++i) {
          verb(sinks, text);
          co_await throttle();
        }
        co_await quiescence();
        CHECK(co_await sinks[3].call<&Sink::taken>() == 10'000);
      });
      CHECK_MESSAGE(ending.error == "", setup.flags[0]);
    }
  }
}

TEST_CASE("a producer that does not throttle is told so at the limit") {
  for (const Setup& setup : setups(2, false)) {
    const Ending ending = run_job(with_limit(setup, "1M"), []() -> Task<> {
      const Proxy<Porter> porter = two_porters()[1];
      co_await porter.call<&Porter::take_count>();
      // If the receiver keeps up, its own messages pile up, as this PE takes none meanwhile.
      for (int i = 0; i < 1'000'000; ++i) porter.send<&Porter::flood>(1, 100);
      co_await quiescence();
    });
    CHECK(ending.code == 1);
    CHECK(ending.error == Has{"hold more than the limit of 1048576 bytes",
                              "co_await amulet::throttle()", "+buffer-limit"});
  }
}

/// The receiver makes a file, which the sender can see without leaving its method.
struct Signaller : Branch<Signaller> {
  void signal(const std::string& path) const { std::fclose(std::fopen(path.c_str(), "w")); }
  void ask(const std::string& path) const { my_array()[last_pe()].send<&Signaller::signal>(path); }
  bool compute_until(const std::string& path) const {
    for (int tries = 0; tries < 20'000; ++tries) {
      std::this_thread::sleep_for(1ms);
      if (std::remove(path.c_str()) == 0) return true;
    }
    return false;
  }
  bool ask_and_compute(const std::string& path) const {
    ask(path);
    return compute_until(path);
  }
  void face(std::string_view /*text*/, int count, const std::string& path) {
    if (++faces % count == 0) signal(path);
  }
  bool send_faces_and_compute(int count, std::size_t size, const std::string& path) const {
    const std::string text(size, 'x');
    for (int i = 0; i < count; ++i) my_array()[last_pe()].send<&Signaller::face>(text, count, path);
    return compute_until(path);
  }

  int faces = 0;
};

TEST_CASE("a message sent before a long computation arrives before that ends") {
  for (const Setup& setup : setups_with_peers(0)) {
    succeed(setup, []() -> Task<> {
      const char* folder = std::getenv("TEST_TMPDIR");
      const std::string path = fmt::format("{}/signal.{}", folder ? folder : "/tmp", getpid());
      const auto signallers = Group<Signaller>::create();
      // MPI opens a TCP connection only while both ends call it.
      co_await signallers[last_pe()].call<&Signaller::signal>(path);
      std::remove(path.c_str());
      for (int round = 0; round < 12; ++round) {
        REQUIRE(co_await signallers[0].call<&Signaller::ask_and_compute>(path));
        signallers[0].send<&Signaller::ask>(path);
        REQUIRE(co_await signallers[0].call<&Signaller::compute_until>(path));
      }
    });
  }
}

TEST_CASE("all of a method's sends arrive while it computes, the first time too") {
  // They fill part of a bundle, several bundles, a ring, and a window.
  for (const auto& [count, size] :
       {std::pair{6, 64}, {26, 16'384}, {50'000, 8}, {26, 100'000}, {3, 4'000'000}}) {
    INFO(count, " of ", size);
    for (const Setup& setup : setups_with_peers(0)) {
      succeed(setup, [count = count, size = size]() -> Task<> {
        const char* folder = std::getenv("TEST_TMPDIR");
        const std::string path = fmt::format("{}/faces.{}", folder ? folder : "/tmp", getpid());
        const auto signallers = Group<Signaller>::create();
        for (int round = 0; round < 2; ++round) {
          REQUIRE(
              co_await signallers[0].call<&Signaller::send_faces_and_compute>(count, size, path));
        }
      });
    }
  }
}

}  // namespace
