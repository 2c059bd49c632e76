// balance() in running jobs.
#include <set>
#include <stdexcept>

#include "amulet/runtime/scheduler/figures.hpp"
#include "tests/runtime/balance/worker.hpp"

namespace balance_test {
namespace {

constexpr bool kNoChaos = false;

struct Rooted : Element<Rooted> {
  Rooted() { set_load(1); }
};

/// Its hook broadcasts, and so it leaves only once the array's root has numbered that.
class Lingerer : public Element<Lingerer> {
 public:
  void pup(auto& /*p*/) {}
  void before_migration() { my_array().broadcast<&Lingerer::wave>(); }
  void wave() {}
};

TEST_SUITE_BEGIN("anywhere");

TEST_CASE("each balancer spreads work that starts on one PE, and reports it") {
  for (const std::string name : {"greedy", "refine", "graph", "hierarchical"}) {
    for (const test::Setup& setup : test::setups(7, kNoChaos)) {
      test::succeed(with_flags(setup, {"+balancer", name}), []() -> Task<> {
        const auto workers = co_await all_on_first_pe(10 * num_pes(), 0.5);
        const BalanceReport report = co_await balance();
        CHECK(report.before == doctest::Approx(num_pes()));
        CHECK(report.after == doctest::Approx(1));
        CHECK(report.moved == 10 * (num_pes() - 1));
        CHECK(report.pinned == 0);
        CHECK(co_await counts_by_pe(workers) == std::vector(num_pes(), 10));
        // Loads have travelled with their elements.
        const BalanceReport again = co_await balance(balancer::refine);
        CHECK(again.before == doctest::Approx(1));
        CHECK(again.moved == 0);
      });
    }
  }
}

TEST_CASE("the moves have landed when balance returns") {
  test::everywhere(
      []() -> Task<> {
        const auto elements = Array<Lingerer>::create(with(OnPe{num_pes() - 1}), 20);
        co_await elements.ready();
        co_await balance(balancer::rotate);
        for (int i = 0; i < 20; ++i) CHECK(elements[i].local() != nullptr);
      },
      42, kNoChaos);
}

TEST_CASE("a job with no elements or no load is in balance") {
  test::everywhere(
      []() -> Task<> {
        for (const BalanceReport report :
             {co_await balance(), co_await balance(balancer::hierarchical)}) {
          CHECK(report.before == 1);
          CHECK(report.after == 1);
        }
        co_await all_on_first_pe(5, 0.0);
        CHECK((co_await balance(balancer::greedy)).moved == 0);
      },
      7, kNoChaos);
}

TEST_CASE("pinned elements stay, are counted, and do not move later") {
  test::everywhere(
      []() -> Task<> {
        const auto workers = co_await all_on_first_pe(6, 1.0);
        co_await Array<Rooted>::create(3).ready();
        co_await workers[0].call<&Worker::forbid_moves>();
        Promise<> started;
        const auto waiting = workers[1].call<&Worker::wait>(started.callback());
        co_await started.future();
        const BalanceReport report = co_await workers[2].call<&Worker::balance_from_here>();
        CHECK(report.pinned == 6);
        CHECK(report.moved == (num_pes() > 1 ? 3 : 0));
        workers[1].send<&Worker::go>(Tag{});
        co_await waiting;
        co_await quiescence();
        for (const auto& state : co_await states_of(workers)) {
          CHECK(state.pe == (state.index < 3 ? 0 : 1 % num_pes()));
        }
      },
      14, kNoChaos);
}

TEST_CASE("an element that enters a frame after the survey is skipped, not waited for") {
  test::everywhere(
      []() -> Task<> {
        if (num_pes() == 1) co_return;
        const auto workers = co_await all_on_first_pe(2, 1.0);
        Promise<> started;
        const BalanceReport report = co_await balance([&](const Loads& loads) {
          workers[0].send<&Worker::wait>(started.callback());
          return balancer::rotate(loads);
        });
        CHECK(report.moved == 1);
        CHECK(report.pinned == 1);
        CHECK(report.after == doctest::Approx(num_pes() / 2.0));
      },
      7, kNoChaos);
}

TEST_CASE("bound elements weigh, move and are pinned as one") {
  test::everywhere(
      []() -> Task<> {
        const auto first = co_await all_on_first_pe(8, 1.0);
        const auto second = Array<Worker>::create(with(BoundTo{first}), 8, 2.0);
        co_await second[5].call<&Worker::forbid_moves>();
        co_await second.ready();
        const Loads loads = co_await present_loads();
        REQUIRE(loads.objects.size() == 8);
        for (const Loads::Object& object : loads.objects) {
          CHECK(object.load == 3);
          CHECK(object.pinned == (object.index == 5));
        }
        CHECK((co_await balance(balancer::rotate)).moved == (num_pes() > 1 ? 7 : 0));
        for (const auto& array : {first, second}) {
          for (const auto& state : co_await states_of(array)) {
            CHECK(state.pe == (state.index == 5 ? 0 : 1 % num_pes()));
          }
        }
      },
      14, kNoChaos);
}

TEST_CASE("balancings from many PEs overlap with messages, insertions and destruction") {
  test::everywhere(
      []() -> Task<> {
        constexpr int kWorkers = 12;
        constexpr int kLaps = 15;
        const auto workers = Array<Worker>::create(kWorkers, 1.0);
        const auto callers = Array<Worker>::create(with(Map{map::round_robin}), 4, 0.0);
        const auto doomed = Array<Worker>::create(9, 2.0);
        const auto growing = Array<Worker>::create_empty();
        std::vector<Promise<>> tokens(kWorkers);
        for (int i = 0; i < kWorkers; ++i) {
          workers[i].send<&Worker::relay>(kLaps * kWorkers - 1, tokens[i].callback());
        }
        std::vector<Future<BalanceReport>> reports;
        for (int i = 0; i < 4; ++i) {
          reports.push_back(callers[i].call<&Worker::balance_from_here>());
          reports.push_back(balance(balancer::random));
          reports.push_back(balance(balancer::hierarchical));
          reports.push_back(balance(balancer::graph));
          co_await growing.insert(i, 3.0);
          co_await workers.call<&Worker::hear>("");
        }
        co_await doomed.destroy();
        for (const auto& report : reports) CHECK((co_await report).after >= 1);
        for (const Promise<>& token : tokens) co_await token.future();
        const auto states = co_await states_of(workers);
        REQUIRE(states.size() == kWorkers);
        for (const auto& state : states) CHECK(state.calls == kLaps * kWorkers + 4);
        CHECK((co_await states_of(growing)).size() == 4);
      },
      70);
}

TEST_CASE("balancings that overlap take turns") {
  test::everywhere(
      []() -> Task<> {
        const auto workers = co_await all_on_first_pe(5, 1.0);
        co_await when_all(balance(balancer::rotate), balance(balancer::rotate),
                          balance(balancer::rotate));
        for (const auto& state : co_await states_of(workers)) CHECK(state.pe == 3 % num_pes());
      },
      14, kNoChaos);
}

TEST_CASE("a faulty balancer fails its caller, moves nothing, and leaves balancing usable") {
  test::succeed(test::setups(1, kNoChaos).front(), []() -> Task<> {
    const auto workers = co_await all_on_first_pe(3, 1.0);
    co_await workers[2].call<&Worker::forbid_moves>();
    const auto error_of = [](Balancer faulty) -> Task<std::string> {
      try {
        co_await balance(faulty);
      } catch (const std::exception& error) {
        co_return error.what();
      }
      co_return "no error";
    };
    const auto asking = [](Move move) {
      return [move](const Loads& /*loads*/) { return std::vector<Move>{{0, 1}, move}; };
    };
    CHECK(co_await error_of(asking({3, 0})) == "the balancer moves object 3, but there are only 3");
    CHECK((co_await error_of(asking({1, -1}))).starts_with("the balancer moves object 1 to PE -1"));
    CHECK(co_await error_of(asking({2, 1})) == "the balancer moves object 2, which is pinned");
    CHECK(co_await error_of(asking({0, 0})) == "the balancer moves object 0 twice");
    CHECK(co_await error_of([](const Loads& /*loads*/) -> std::vector<Move> {
            throw std::runtime_error("no idea");
          }) == "no idea");
    CHECK(co_await error_of({}) == "balance was given an empty Balancer");
    CHECK((co_await counts_by_pe(workers))[0] == 3);
    CHECK((co_await balance(balancer::rotate)).moved == 2);
  });
}

TEST_SUITE_END();

std::set<int> landed;

/// It is slow to settle in, so that arrivals queue up.
struct Settler : Element<Settler> {
  void pup(auto& /*p*/) {}
  void after_migration() {
    spend(1ms);
    landed.insert(my_index());
  }
};

TEST_CASE("the moves have landed even if later messages overtake them") {
  for (const auto seed : test::seeds(12)) {
    test::succeed(test::simulated(2 + static_cast<int>(seed % 3), seed, true), []() -> Task<> {
      co_await Array<Settler>::create(200).ready();
      co_await quiescence();
      landed.clear();
      CHECK((co_await balance(balancer::rotate)).moved == 200);
      CHECK(landed.size() == 200);
    });
  }
}

std::vector<Move> all_to_last_pe(const Loads& loads) {
  std::vector<Move> moves;
  for (std::size_t i = 0; i < loads.objects.size(); ++i) {
    moves.push_back({i, static_cast<int>(loads.pes.size()) - 1});
  }
  return moves;
}

TEST_CASE("+balancer chooses a user's balancer, and an argument overrides all but none") {
  add_balancer("last", all_to_last_pe);
  CHECK_THROWS_WITH(add_balancer("greedy", all_to_last_pe),
                    "there already is a balancer called \"greedy\"");
  test::succeed(with_flags(test::simulated(3, 1), {"+balancer=last"}), []() -> Task<> {
    const auto workers = co_await all_on_first_pe(6, 1.0);
    co_await balance();
    CHECK(co_await counts_by_pe(workers) == std::vector{0, 0, 6});
    co_await balance(balancer::greedy);
    CHECK(co_await counts_by_pe(workers) == std::vector{2, 2, 2});
  });
  test::succeed(with_flags(test::simulated(3, 1), {"+balancer=none"}), []() -> Task<> {
    co_await all_on_first_pe(6, 1.0);
    CHECK((co_await balance(balancer::greedy)).moved == 0);
  });
}

TEST_CASE("bad flags are refused with what they need") {
  const auto error_of = [](const std::string& flag) {
    return test::run_job({{flag}}, []() -> Task<> { co_return; }).error;
  };
  CHECK(error_of("+balancer=gredy").starts_with("+balancer needs one of greedy, refine, graph,"));
  for (const std::string value : {"0", "-1", "nan", "inf", "1s", ""}) {
    CHECK(error_of("+balance-every=" + value).starts_with("+balance-every needs seconds"));
  }
  for (const std::string value : {"1,0", "1,,2", "1,", "fast", "nan"}) {
    CHECK(error_of("+pe-speeds=" + value).starts_with("+pe-speeds needs speeds"));
  }
}

TEST_CASE("hierarchical levels skewed loads across groups of unequal size and speed") {
  for (const int pes : {10, 37, 64, 300}) {
    test::succeed(with_flags(test::simulated(pes, pes), {"+pe-speeds=1,2,1"}), []() -> Task<> {
      const int count = 40 * num_pes();
      const auto load_of = [count](int index) { return 1 + 9.0 * index * index / count / count; };
      const auto workers = Array<Worker>::create(count);
      for (int i = 0; i < count; ++i) workers[i].send<&Worker::weigh>(load_of(i));
      co_await quiescence();
      const BalanceReport report = co_await balance(balancer::hierarchical);
      std::vector<double> times(num_pes());
      double load = 0;
      for (const auto& state : co_await states_of(workers)) {
        times[state.pe] += load_of(state.index) / (state.pe % 3 == 1 ? 2 : 1);
        load += load_of(state.index);
      }
      const int speed = num_pes() + (num_pes() + 1) / 3;
      CHECK(report.before > 2);
      CHECK(report.after < 1.05);
      CHECK(report.after == doctest::Approx(std::ranges::max(times) * speed / load));
    });
  }
}

TEST_CASE("each PE records its part in a balancing") {
  test::succeed(test::simulated(2, 0), []() -> Task<> {
    auto& figures = detail::this_pe().service<detail::Figures>();
    figures.wanted = true;
    const auto workers = co_await all_on_first_pe(4, 0.5);
    co_await workers[0].call<&Worker::forbid_moves>();
    co_await balance();
    REQUIRE(figures.balancings.size() == 1);
    const detail::BalancingFigures& part = figures.balancings[0];
    CHECK(part.serial == 1);
    CHECK(part.balancer == "refine");
    CHECK(part.load_before == 2);
    CHECK(part.load_after == 1);
    CHECK(part.moved == 2);
    CHECK(part.pinned == 1);
  });
}

}  // namespace
}  // namespace balance_test
