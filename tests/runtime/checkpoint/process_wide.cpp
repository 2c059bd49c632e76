// The specimen of what format 3 added. Golden checkpoints name its classes, so those never
// change.
#include <amulet/moving.hpp>
#include <amulet/process.hpp>
#include <mutex>
#include <string>

#include "tests/runtime/checkpoint/specimen.hpp"

namespace specimen {
namespace process_wide {

struct Till {
  Till() : Till(0) {}
  explicit Till(int each) : total(each * (1 + amulet::topology().process_of(amulet::my_pe()))) {}

  void pup(auto& p) { p | total; }
  void inherit(const Till& old, bool heir) {
    if (heir) total += old.total;
  }

  std::mutex mutex;
  int total;
};

struct Auditor : amulet::NodeBranch<Auditor> {
  int total(const amulet::PerProcess<Till>& till) const { return till->total; }
};

struct Pin : amulet::Element<Pin> {
  void place() const { amulet::set_position({1.5, -2, 3}); }
  void pup(auto& /*p*/) {}
};

struct State {
  amulet::PerProcess<Till> till;
  amulet::Cache<int, std::string> words;
};

amulet::Task<std::string> word(std::string text) { co_return text; }

}  // namespace process_wide

amulet::Task<> save_process_wide(std::string folder) {
  using namespace process_wide;
  State state;
  state.till = co_await amulet::per_process<Till>(100);
  state.words = amulet::Cache<int, std::string>::create();
  co_await state.words.get(1, [] { return word("stale"); });
  co_await amulet::Array<Pin>::create(1).call<&Pin::place>();
  co_await amulet::checkpoint(folder, state);
}

amulet::Task<> finish_process_wide() {
  using namespace process_wide;
  State state;
  co_await amulet::restore(state);
  const auto auditors = amulet::NodeGroup<Auditor>::create();
  const int total = co_await auditors.reduce<&Auditor::total>(amulet::op::sum, state.till);
  amulet::print("{} {}\n", total, co_await state.words.get(1, [] { return word("fresh"); }));
  co_await amulet::balance(
      [](const amulet::Loads& /*loads*/, std::span<const amulet::Position> at) {
        amulet::print("{} {} {}\n", at[0].x, at[0].y, at[0].z);
        return std::vector<amulet::Move>();
      });
}

}  // namespace specimen
