// Eight objects say where they are, and their indices are summed.
#include <amulet/amulet.hpp>

struct Hello : amulet::Element<Hello> {
  int greet(const std::string& name) const {
    amulet::print("Hello, {}, from element {} on PE {}\n", name, my_index(), amulet::my_pe());
    return my_index();
  }
};

amulet::Task<int> greet_all(amulet::Arguments args) {
  const auto greeters = amulet::Array<Hello>::create(8);
  const std::string name = args.empty() ? "world" : args[0];
  const int sum = co_await greeters.reduce<&Hello::greet>(amulet::op::sum, name);
  amulet::print("The indices add up to {}\n", sum);
  co_return 0;
}

int main(int argc, char** argv) { return amulet::run(argc, argv, greet_all); }
