// Programs whose traffic is known, for the tests to watch. The first argument picks one.
#include <amulet/compose.hpp>
#include <amulet/external.hpp>
#include <amulet/process.hpp>
#include <array>
#include <latch>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr std::string_view kAwkward = "</script><!--<img src=x> &amp; \"a\" 'b' \\ {é}";

class Node : public amulet::Branch<Node> {
 public:
  void ready() {}

  /// PE p sends 1 + (p + 2d) % 5 messages of 100 bytes to PE p + d, for d up to 3.
  void scatter() {
    const amulet::Region outer(kAwkward);
    for (int distance = 0; distance < 4; ++distance) {
      const amulet::Region inner("one peer");
      const int to = (my_index() + distance) % amulet::num_pes();
      for (int i = 0; i <= (my_index() + (2 * distance)) % 5; ++i) {
        my_array()[to].send<&Node::take>(std::array<char, 100>{});
      }
    }
  }
  void take(const std::array<char, 100>& /*payload*/) {}

  amulet::Task<> nap() {
    const amulet::Region region("nap");
    for (int i = 0; i < 3; ++i) co_await amulet::yield();
  }

  void hop(int left) {
    if (left > 1) my_array()[(my_index() + 1) % amulet::num_pes()].send<&Node::hop>(left - 1);
  }
  void swallow(const std::vector<char>& /*payload*/) {}

  amulet::Task<> hang() {
    const amulet::Region region("stuck");
    co_await never_.receive(amulet::Tag{0});
  }
  void fail() { throw std::runtime_error(std::string(kAwkward)); }

  /// Ten messages of 8 bytes, to a PE in neither this row nor this column of the mesh.
  void stream(const amulet::Group<Node>& via) {
    const int to = amulet::num_pes() - 1 - my_index();
    for (int i = 0; i < 10; ++i) via[to].send<&Node::drip>(1.0);
  }
  void drip(double /*payload*/) {}

 private:
  amulet::Inbox<int> never_;
};

class Rover : public amulet::Element<Rover> {
 public:
  void pup(auto& /*p*/) {}
  void leave() { migrate(2); }
  void find() {}
  /// Those near index 80 have the most to do.
  amulet::Task<> work() {
    const int distance = my_index() - 80;
    for (int i = 0; i < 20 + (200000 / (1000 + (distance * distance))); ++i)
      co_await amulet::yield();
  }
  void weigh() { set_load(my_index() < 4 ? 1000 : 0); }
};

/// It needs two threads.
amulet::Task<> wait_outside() {
  const amulet::ExternalPromise<int> promise;
  co_await amulet::Cache<int, int>::create().get(0, [&] {
    amulet::Future<int> value = promise.future();
    amulet::offload([&] { promise.set_value(1); });
    return value;
  });
  co_await amulet::until([] { return true; });
  std::latch both(2);
  amulet::parallel_for(0, 2, [&](int /*i*/) { both.arrive_and_wait(); });
}

amulet::Task<> run_subject(amulet::Arguments arguments) {
  const std::string& name = arguments.at(0);
  const auto nodes = amulet::Group<Node>::create();
  co_await nodes.call<&Node::ready>();
  const int last = amulet::num_pes() - 1;
  if (name == "known") {
    co_await nodes.call<&Node::scatter>();
    co_await nodes.call<&Node::nap>();
  } else if (name == "streamed") {
    const amulet::comlib::Streaming mesh{.router = amulet::comlib::Router::mesh2d};
    co_await nodes.call<&Node::stream>(nodes.via("mirror", mesh));
  } else if (name == "everything") {
    co_await nodes.call<&Node::scatter>();
    co_await nodes.call<&Node::stream>(nodes.via("mirror", amulet::comlib::Streaming{}));
    const auto rovers = amulet::Array<Rover>::create(4 * amulet::num_pes());
    co_await rovers.call<&Rover::weigh>();
    co_await amulet::balance();
  } else if (name == "burst") {
    for (int i = 0; i < 10000; ++i) nodes[last].send<&Node::drip>(1.0);
  } else if (name == "ring") {
    nodes[0].send<&Node::hop>(std::stoi(arguments.at(1)));
  } else if (name == "large") {
    co_await nodes.call<&Node::swallow>(std::vector<char>(1 << 20));
  } else if (name == "rover") {
    const auto rovers = amulet::Array<Rover>::create(amulet::num_pes());
    co_await rovers[1].call<&Rover::leave>();
    co_await amulet::quiescence();
    rovers[1].send<&Rover::find>();
  } else if (name == "uneven") {
    const auto rovers = amulet::Array<Rover>::create(4 * amulet::num_pes());
    co_await rovers.call<&Rover::weigh>();
    for (int i = std::stoi(arguments.at(1)); i > 0; --i) {
      amulet::print("{}\n", (co_await amulet::balance()).moved);
    }
  } else if (name == "hill") {
    const auto rovers = amulet::Array<Rover>::create(256);
    for (int step = 1; step <= 16; ++step) {
      co_await rovers.call<&Rover::work>();
      if (step % 5 == 0) co_await amulet::balance();
    }
  } else if (name == "outside") {
    co_await amulet::finish(wait_outside);
  } else if (name == "names") {
    for (int i = 0; i < 1000; ++i) const amulet::Region region(std::to_string(i));
  } else if (name == "deadlock") {
    co_await nodes[last].call<&Node::hang>();
  } else if (name == "error") {
    nodes[last].send<&Node::fail>();
  }
  co_await amulet::quiescence();
  amulet::print("done\n");
}

}  // namespace

int main(int argc, char** argv) {
  const amulet::Region outside_the_job("unseen");
  return amulet::run(argc, argv, run_subject);
}
