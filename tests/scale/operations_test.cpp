// What each job-wide operation costs its busiest PE, on 256 simulated PEs and on 4,096.
#include <amulet/compose.hpp>
#include <amulet/external.hpp>
#include <amulet/moving.hpp>
#include <amulet/process.hpp>
#include <ranges>

#include "amulet/runtime/api/settings.hpp"
#include "amulet/runtime/scheduler/pe.hpp"
#include "tests/runtime/api/checks.hpp"
#include "tests/scale/heap.hpp"

namespace operations_test {
namespace {

using namespace amulet;

struct Cost {
  std::int64_t messages = 0;  ///< Sent and received.
  std::int64_t bytes = 0;
  std::int64_t memory = 0;
  Duration time{};
};

class Meter final : public detail::Extension, detail::Observer {
 public:
  void equip(detail::Pe& pe) override {
    pes_.resize(pe.num_pes);
    pe.scheduler.observe(*this, kMessages);
  }
  Cost take_busiest() {
    Cost most{.memory = heap::take_highest_rise()};
    for (Cost& pe : pes_) {
      most.messages = std::max(most.messages, pe.messages);
      most.bytes = std::max(most.bytes, std::exchange(pe, {}).bytes);
    }
    return most;
  }

 private:
  void sending(int to, detail::Message& message) override {
    if (detail::current_pe == nullptr || to == my_pe()) return;
    for (const int pe : {my_pe(), to}) {
      ++pes_[pe].messages;
      pes_[pe].bytes += static_cast<std::int64_t>(message.size());
    }
  }

  std::vector<Cost> pes_;
};

constexpr int kEach = 4;

struct Cell : Element<Cell> {
  void weigh() { set_load(my_index() % 7 < 3 && my_index() / kEach % 4 == 0 ? 0.4 : 0.1); }
  int one() const { return 1; }
  test::Ints own() const { return {my_index()}; }
  void give(const Callback<int>& to) { contribute(op::sum, 1, to); }
  Task<> agree() { co_await allreduce(op::sum, 1); }
  Task<> agree_by_tag() { co_await allreduce(Tag{1}, op::sum, 1); }
  Task<> add_those_before() { co_await scan(Tag{2}, op::sum, 1); }
  Task<> agree_in_row() {
    const int first = my_index() / 64 * 64;
    co_await my_array().section(first, first + 64, 1).allreduce(Tag{3}, op::sum, 1);
  }
  void nudge() const { my_array()[(my_index() + 37) % my_array().shape()].send<&Cell::one>(); }
  Task<int> move_on(bool has_moved) {
    if (!has_moved) {
      migrate((my_pe() + 17) % num_pes());
      co_await move_point<&Cell::move_on>(true);
    }
    co_return 1;
  }
  void pup(auto& /*p*/) {}
};

struct Seed : Chare<Seed> {
  explicit Seed(int depth) {
    for (int i = 0; i < 2 && depth > 0; ++i) spawn<Seed>(depth - 1);
    destroy();
  }
};

struct Agent : Branch<Agent> {
  Task<> load(Array<Cell> cells) const {
    co_await cells.insert_all(std::views::iota(my_pe() * kEach, (my_pe() + 1) * kEach));
  }
  Task<> unload(Array<Cell> cells) const { co_await cells[my_pe() * kEach].destroy(); }
  Task<> wait_for_quiet() const { co_await quiescence(); }
  Task<> wait_outside() const {
    co_await until([at = now()] { return now() > at; });
  }
  Task<> look_up(Cache<int, int> cache, Array<Cell> cells) const {
    const int key = my_pe() / 16;
    co_await cache.get(key, [&] { return cells[key * 16 * kEach].call<&Cell::one>(); });
  }
  void greet_many() const {
    for (int i = 1; i < 24; ++i) my_array()[(my_pe() + i) % num_pes()].send<&Agent::nothing>();
  }
  void nothing() const {}
  void sow() const { spawn<Seed>(2); }
  void pup(auto& /*p*/) {}
};

/// What docs/contracts.md allows to grow with the job.
enum class Grows : std::uint8_t { nothing, bytes, all };

struct Row {
  std::string name;
  Grows grows;
  Cost cost;
};

struct Bench {
  Task<> operator()(std::string name, std::function<Task<>()> operation,
                    Grows grows = Grows::nothing) {
    co_await quiescence();
    meter->take_busiest();
    const Duration start = now();
    co_await operation();
    const Duration time = now() - start;
    co_await quiescence();
    rows.push_back({std::move(name), grows, meter->take_busiest()});
    rows.back().cost.time = time;
  }

  Meter* meter = nullptr;
  std::vector<Row> rows;
};

/// An operation that starts whatever `start` returns, and awaits it.
std::function<Task<>()> awaiting(auto start) {
  return [start]() -> Task<> { co_await start(); };
}

Task<> measure_collectives(Bench& bench, Array<Cell> cells) {
  const int count = cells.shape();
  co_await bench("reduce", awaiting([&] { return cells.reduce<&Cell::one>(op::sum); }));
  co_await bench("contribute", awaiting([&] {
                   Promise<int> sum;
                   cells.broadcast<&Cell::give>(sum.callback());
                   return sum.future();
                 }));
  co_await bench("allreduce", awaiting([&] { return cells.call<&Cell::agree>(); }));
  co_await bench("tagged allreduce", awaiting([&] { return cells.call<&Cell::agree_by_tag>(); }));
  co_await bench("section allreduce", awaiting([&] { return cells.call<&Cell::agree_in_row>(); }));
  co_await bench("scan", awaiting([&] { return cells.call<&Cell::add_those_before>(); }),
                 Grows::bytes);
  co_await bench("gather", awaiting([&] { return cells.gather<&Cell::one>(); }), Grows::bytes);
  co_await bench("concat", awaiting([&] { return cells.reduce<&Cell::own>(op::concat); }),
                 Grows::bytes);
  co_await bench("finish",
                 awaiting([&] { return finish([&] { cells.broadcast<&Cell::nudge>(); }); }));
  const auto on_section =
      awaiting([&] { return cells.section(0, count, kEach).reduce<&Cell::one>(op::sum); });
  co_await bench("section", on_section, Grows::bytes);
  co_await bench("move_point",
                 awaiting([&] { return cells.reduce<&Cell::move_on>(op::sum, false); }));
  co_await bench("section, moved", on_section, Grows::bytes);
}

Task<> measure_processes(Bench& bench, Group<Agent> agents, Array<Cell> cells) {
  co_await bench("share", []() -> Task<> { co_await (co_await share(1)).destroy(); });
  co_await bench("per_process",
                 []() -> Task<> { co_await (co_await per_process<int>()).destroy(); });
  co_await bench("Cache", [&]() -> Task<> {
    const auto cache = Cache<int, int>::create();
    co_await agents.call<&Agent::look_up>(cache, cells);
    co_await cache.clear();
    co_await cache.destroy();
  });
  co_await bench("until", awaiting([&] { return agents.call<&Agent::wait_outside>(); }));
  co_await bench("quiescence", awaiting([&] { return agents.call<&Agent::wait_for_quiet>(); }));
  co_await bench("spawn", awaiting([&] { return agents.call<&Agent::sow>(); }));
}

Task<> measure_all(Bench& bench, std::string folder) {
  Group<Agent> agents;
  Array<Cell> cells;
  Array<Cell> sparse;
  // The simulator's own tables grow now, on whichever PE is running.
  co_await Group<Agent>::create().call<&Agent::greet_many>();
  co_await bench("create", [&]() -> Task<> {
    agents = Group<Agent>::create();
    sparse = Array<Cell>::create_empty();
    cells = Array<Cell>::create(kEach * num_pes());
    co_await cells.call<&Cell::weigh>();
  });
  co_await bench("insert", awaiting([&] { return agents.call<&Agent::load>(sparse); }));
  co_await bench("destroy some", awaiting([&] { return agents.call<&Agent::unload>(sparse); }));
  co_await bench("destroy all", awaiting([&] { return sparse.destroy(); }));
  co_await measure_collectives(bench, cells);
  co_await measure_processes(bench, agents, cells);
  co_await bench("balance", []() -> Task<> { CHECK((co_await balance()).moved != 0); });
  co_await bench("balance by curve", awaiting([] { return balance(balancer::curve); }), Grows::all);
  co_await bench("checkpoint", awaiting([&] { return checkpoint(folder, cells); }), Grows::bytes);
}

std::vector<Row> measure_on(int pes) {
  Bench bench;
  const std::string folder = test::scratch_folder() + std::to_string(pes);
  test::Setup setup{{fmt::format("+p{}", pes), "+ppn=16", "+simulate=1"},
                    [&](detail::Settings& settings) {
                      auto meter = std::make_unique<Meter>();
                      bench.meter = meter.get();
                      settings.extensions.push_back(std::move(meter));
                    }};
  test::succeed(setup, [&] { return measure_all(bench, folder); });
  setup.flags.push_back("+restart=" + folder);
  test::succeed(setup, [&]() -> Task<> {
    Array<Cell> cells;
    co_await bench("restore", awaiting([&] { return restore(cells); }), Grows::bytes);
  });
  return bench.rows;
}

TEST_CASE("with 16 times the PEs, no PE pays more than 3 times as much, but as documented") {
  const std::vector<Row> few = measure_on(256);
  const std::vector<Row> many = measure_on(4096);
  // Memory pools grow on whichever PE is running.
  constexpr std::int64_t kOthersMemory = 1 << 16;
  for (std::size_t i = 0; i < few.size(); ++i) {
    const Cost& a = few[i].cost;
    const Cost& b = many[i].cost;
    const std::string row = fmt::format(
        "{:<18} messages {:>4} {:>5}  bytes {:>7} {:>8}  memory {:>7} {:>8}  microseconds {:>4} "
        "{:>5}",
        few[i].name, a.messages, b.messages, a.bytes, b.bytes, a.memory, b.memory,
        a.time.count() / 1000, b.time.count() / 1000);
    fmt::print("{}\n", row);
    INFO(row);
    const Grows grows = few[i].grows;
    CHECK(b.messages <= (grows == Grows::all ? 20 : 3) * a.messages);
    CHECK(b.bytes <= (grows == Grows::nothing ? 3 : 24) * a.bytes);
    CHECK(b.memory <= ((grows == Grows::nothing ? 3 : 24) * a.memory) + kOthersMemory);
  }
}

}  // namespace
}  // namespace operations_test
