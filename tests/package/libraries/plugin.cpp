// A library that uses its program's class, and one of its own.
#include "cell.hpp"

namespace {

struct Helper : amulet::Element<Helper> {
  amulet::Task<int> hundred() { co_return co_await allreduce(amulet::Tag{}, amulet::op::sum, 50); }
  void pup(auto& /*p*/) {}
};

struct Unit : amulet::Derived<Unit, Amount> {
  int value() const override { return 1; }
  void pup(auto& /*p*/) {}
};

amulet::Task<int> add_up(amulet::Array<Cell> cells) {
  const auto routed = cells.via("cells", amulet::comlib::Tree{});
  const int count = co_await routed.reduce<&Cell::one>(amulet::op::sum);
  const int last = co_await cells[7].call<&Cell::index_times>(std::make_unique<Unit>());
  co_return count + last +
      co_await amulet::Array<Helper>::create(2).reduce<&Helper::hundred>(amulet::op::sum);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const PluginEntry plugin_entry = &add_up;
