// What a large payload costs in memory on its way down a pipeline.
#include <map>
#include <numeric>
#include <span>

#include "tests/comlib/support.hpp"

namespace {

struct Viewer : amulet::Branch<Viewer> {
  void view(std::span<const int> values) {
    CHECK(std::ranges::equal(values, std::views::iota(0, static_cast<int>(values.size()))));
    address = reinterpret_cast<std::uintptr_t>(values.data());
  }
  std::uintptr_t where() const { return address; }

  std::uintptr_t address = 0;
};

TEST_CASE("the PEs of a process share one copy of a pipelined payload") {
  for (const test::Setup& setup : test::setups(0, false)) {
    for (const std::string shape : {"tree", "ring", "hypercube"}) {
      test::succeed(test::with_strategy(setup, "pipeline:shape=" + shape), []() -> amulet::Task<> {
        std::vector<int> values(200'000);
        std::iota(values.begin(), values.end(), 0);
        const auto viewers = amulet::Group<Viewer>::create();
        co_await viewers.via("x", amulet::comlib::Tree{}).call<&Viewer::view>(values);
        const std::vector<std::uintptr_t> addresses = co_await viewers.gather<&Viewer::where>();
        const amulet::Topology& topology = amulet::detail::this_pe().topology();
        std::map<int, std::uintptr_t> first_in_process;
        for (int pe = 0; pe < amulet::num_pes(); ++pe) {
          const auto first = first_in_process.emplace(topology.process_of(pe), addresses[pe]).first;
          CHECK(addresses[pe] == first->second);
        }
      });
    }
  }
}

}  // namespace
