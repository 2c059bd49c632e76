// Job-wide operations with 32 elements a PE, in modelled time. It is a program of its own, since a
// program that names `balance` times every method.
#include <amulet/amulet.hpp>
#include <ranges>

namespace {

constexpr int kEach = 32;

struct Cell : amulet::Element<Cell> {
  void weigh() { set_load(my_index() % 97 < 40 && my_index() / kEach % 4 == 0 ? 4 : 1); }
  int one() const { return 1; }
  void pup(auto& /*p*/) {}
};

struct Loader : amulet::Branch<Loader> {
  amulet::Task<> load(amulet::Array<Cell> cells) const {
    co_await cells.insert_all(std::views::iota(my_index() * kEach, (my_index() + 1) * kEach));
  }
};

amulet::Task<> measure() {
  const int count = kEach * amulet::num_pes();
  amulet::Duration start = amulet::now();
  const auto lap = [&](const char* what, bool is_right) {
    if (!is_right) throw amulet::Error(fmt::format("{} gave a wrong result", what));
    const std::chrono::duration<double, std::micro> time = amulet::now() - start;
    amulet::print("{} {:.0f}\n", what, time.count());
    start = amulet::now();
  };
  const auto loaders = amulet::Group<Loader>::create();
  const auto sparse = amulet::Array<Cell>::create_empty();
  const auto dense = amulet::Array<Cell>::create(count);
  co_await dense.call<&Cell::weigh>();
  lap("create", true);
  co_await loaders.call<&Loader::load>(sparse);
  lap("insert", co_await sparse.reduce<&Cell::one>(amulet::op::sum) == count);
  co_await sparse.destroy();
  lap("destroy", true);
  const auto firsts = dense.section(0, count, kEach);
  lap("section", co_await firsts.reduce<&Cell::one>(amulet::op::sum) == amulet::num_pes());
  lap("balance", (co_await amulet::balance()).after <= 1.05);
}

}  // namespace

int main(int argc, char** argv) { return amulet::run(argc, argv, measure); }
