// The PE tree spans every shape of machine from every root, and a sweep visits each PE over it.
#include "amulet/runtime/control/pe_tree.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "amulet/runtime/control/sweep.hpp"
#include "tests/runtime/api/checks.hpp"

namespace amulet::detail {
namespace {

Topology shape(int processes, int threads, const std::function<int(int)>& host_of_process,
               const std::function<int(int)>& numa_of_pe) {
  std::vector<int> hosts(processes);
  std::vector<int> numa(static_cast<std::size_t>(processes) * threads);
  std::ranges::generate(hosts, [&, process = 0]() mutable { return host_of_process(process++); });
  std::ranges::generate(numa, [&, pe = 0]() mutable { return numa_of_pe(pe++); });
  return {threads, hosts, numa};
}

/// Walks the tree from `root`, checking it, and returns its depth.
int check_tree(const Topology& topology, int root) {
  const auto place_of = [&](int pe) {
    return std::vector{topology.host_of(pe), topology.numa_node_of(pe), topology.process_of(pe),
                       pe};
  };
  std::set<std::vector<int>> entered;
  int reached = 0;
  const std::function<int(int, int)> visit = [&](int parent, int pe) {
    ++reached;
    const std::vector<int> place = place_of(pe);
    for (auto end = place.begin() + 1;; ++end) {
      const bool crosses = parent < 0 || !std::equal(place.begin(), end, place_of(parent).begin());
      if (crosses) REQUIRE(entered.emplace(place.begin(), end).second);
      if (end == place.end()) break;
    }
    const TreeLinks links = tree_links(topology, root, pe);
    CHECK(links.parent == parent);
    std::map<std::ptrdiff_t, int> children_at_level;
    int depth = 0;
    for (const int child : links.children) {
      const std::vector<int> theirs = place_of(child);
      CHECK(++children_at_level[std::ranges::mismatch(place, theirs).in1 - place.begin()] <= 4);
      depth = std::max(depth, 1 + visit(pe, child));
    }
    return depth;
  };
  const int depth = visit(-1, root);
  CHECK(reached == topology.num_pes());
  return depth;
}

int zero(int /*unused*/) { return 0; }
int itself(int number) { return number; }

TEST_CASE("the PE tree enters each host, NUMA node and process once, from any root" *
          doctest::test_suite("alone")) {
  for (const Topology& topology : {
           shape(1, 1, zero, zero),
           shape(7, 1, itself, zero),
           shape(1, 23, zero, [](int pe) { return pe % 3; }),
           shape(13, 1, zero, [](int pe) { return pe % 2; }),
           shape(
               11, 3, [](int process) { return process % 3; }, [](int pe) { return pe / 2 % 2; }),
           shape(
               9, 6, [](int process) { return process / 7; }, zero),
       }) {
    for (int root = 0; root < topology.num_pes(); ++root) check_tree(topology, root);
  }
}

TEST_CASE("the PE tree over 4,096 PEs is shallow" * doctest::test_suite("alone")) {
  CHECK(check_tree(shape(4096, 1, itself, zero), 1234) == 6);
  CHECK(check_tree(shape(1, 4096, zero, zero), 4095) == 6);
  CHECK(check_tree(shape(64, 64, itself, zero), 77) == 6);
}

/// The PEs that a step ran on, in the order of the merge.
struct Visits {
  std::vector<int> pes;

  void merge(const Visits& other) { pes.insert(pes.end(), other.pes.begin(), other.pes.end()); }
};

Visits note_visit(Pe& pe, int offset) {
  CHECK(pe.scheduler.context().method == nullptr);
  return {{pe.rank + offset}};
}

/// A PE, and then its children's subtrees by rank.
void list_subtree(int root, int pe, int offset, std::vector<int>& into) {
  into.push_back(pe + offset);
  for (const int child : test::sorted(tree_links(this_pe().topology(), root, pe).children)) {
    list_subtree(root, child, offset, into);
  }
}

struct SweepRoot : Branch<SweepRoot> {
  Task<> sweep_in_each_mode() {
    const int offset = 1000 * my_pe();
    std::vector<int> expected;
    list_subtree(my_pe(), my_pe(), offset, expected);
    CHECK(std::ssize(expected) == num_pes());
    std::vector<Future<Visits>> sweeps;
    for (const StepMode mode : {StepMode::ordinary, StepMode::urgent, StepMode::when_idle}) {
      sweeps.push_back(sweep<&note_visit>("a sweep", {offset}, mode));
    }
    for (const Future<Visits>& each : sweeps) {
      const Visits visits = co_await each;
      CHECK(visits.pes == expected);
    }
  }
};

TEST_CASE("sweeps from every PE at once each visit every PE, and merge in the tree's order") {
  test::everywhere([]() -> Task<> {
    co_await Group<SweepRoot>::create().call<&SweepRoot::sweep_in_each_mode>();
  });
}

void throw_from(Pe& pe, int first_pe, bool alike) {
  if (pe.rank >= first_pe) throw Error(alike ? "no luck" : "PE " + std::to_string(10 + pe.rank));
}

TEST_CASE("a step's errors reach the awaiter once each, and later sweeps work" *
          doctest::test_suite("alone")) {
  for (const auto seed : test::seeds(8)) {
    test::succeed(test::simulated(11, seed, seed % 2 == 1), []() -> Task<> {
      const auto error_from = [](int first_pe, bool alike) {
        return test::error_awaiting(sweep<&throw_from>("a sweep", {first_pe, alike}));
      };
      CHECK(co_await error_from(0, true) == "no luck");
      CHECK(co_await error_from(9, false) == "PE 19\n  PE 20");
      CHECK((co_await error_from(0, false)).ends_with("\n  and 3 more"));
      CHECK(co_await error_from(11, false) == "no error");
    });
  }
}

TEST_CASE("an error in a sweep that nobody awaits ends the job") {
  test::fails_with({"no luck"}, []() -> Task<> {
    start_sweep<&throw_from>(this_pe(), StepMode::ordinary, {test::last_pe(), true},
                             [](NoResult /*none*/) {});
    co_await test::for_ever();
  });
}

}  // namespace
}  // namespace amulet::detail
