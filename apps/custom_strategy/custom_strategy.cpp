// Every PE greets every other through a strategy that this program defines.
#include "apps/custom_strategy/two_level.hpp"

struct Greeter : amulet::Branch<Greeter> {
  void greet_all() const {
    const auto everyone = my_array().via("greetings", TwoLevel{.team = 4});
    for (int pe = 0; pe < amulet::num_pes(); ++pe) everyone[pe].send<&Greeter::hear>(my_index());
  }
  void hear(int from) { heard.push_back(from); }
  std::size_t count() const { return heard.size(); }

  std::vector<int> heard;
};

amulet::Task<> exchange_greetings() {
  const auto greeters = amulet::Group<Greeter>::create();
  greeters.broadcast<&Greeter::greet_all>();
  co_await amulet::quiescence();
  amulet::print("greetings {}\n", co_await greeters.reduce<&Greeter::count>(amulet::op::sum));
}

int main(int argc, char** argv) {
  amulet::comlib::define_strategy<TwoLevel>("two_level", "through the leader of each team");
  return amulet::run(argc, argv, exchange_greetings);
}
