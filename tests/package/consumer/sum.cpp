// A user's program, built outside the checkout. It needs every layer of the library.
#include <amulet/amulet.hpp>

struct Term : amulet::Element<Term> {
  int square() const { return my_index() * my_index(); }
  void pup(auto& /*p*/) {}
};

amulet::Task<int> sum_squares(amulet::Arguments args) {
  const auto terms = amulet::Array<Term>::create(10).via("terms", amulet::comlib::Streaming{});
  co_await terms.ready();
  co_await amulet::balance();
  co_await amulet::checkpoint(args.at(0), terms);
  const int sum = co_await terms.reduce<&Term::square>(amulet::op::sum);
  amulet::print("sum {} on {} PEs\n", sum, amulet::num_pes());
  co_return 0;
}

int main(int argc, char** argv) { return amulet::run(argc, argv, sum_squares); }
