// +via and +config: who beats whom, what a strategy then does, and what a mistake is told.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "tests/comlib/support.hpp"

namespace configuration_test {

using amulet::Task;
namespace comlib = amulet::comlib;
using Flags = std::vector<std::string>;

struct Node : amulet::Branch<Node> {
  void forces(int value) { total += value; }
  void all_to_all(const amulet::Group<Node>& routed) const {
    for (int pe = 0; pe < amulet::num_pes(); ++pe) routed[pe].send<&Node::forces>(1);
    routed.end_round();
  }
  int sum() const { return total; }
  void talk_to_itself() const {
    my_array().via("last", comlib::Ring{})[my_index()].send<&Node::forces>(1);
  }
  std::uint64_t bundles(const std::string& name) const { return test::figures_of(name).bundles; }

  int total = 0;
};

/// Under mpirun only the first process's copy has the text, since only it may read the file.
std::string saved(const std::string& text) {
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  std::string path = std::string(std::getenv("TEST_TMPDIR")) + "/comlib.toml";
  if (rank != nullptr && std::string(rank) != "0") return path + ".absent";
  std::ofstream(path, std::ios::binary) << text;
  return path;
}

/// Messages that go straight to their PE are counted only for a job's statistics.
std::string with_statistics() {
  return std::string("+stats-json=") + std::getenv("TEST_TMPDIR") + "/stats.json";
}

test::Setup on_16_pes(const Flags& flags) {
  test::Setup setup = test::simulated(16, 0);
  setup.flags.insert(setup.flags.end(), flags.begin(), flags.end());
  return setup;
}

/// The transmissions with which PE 0 starts a broadcast, which the code gives a tree of degree 3.
std::uint64_t fan_out(const Flags& flags) {
  std::uint64_t bundles = 0;
  test::succeed(on_16_pes(flags), [&]() -> Task<> {
    co_await amulet::Group<Node>::create().via("x", comlib::Tree{3}).call<&Node::forces>(1);
    bundles = test::figures_of("x").bundles;
  });
  return bundles;
}

TEST_CASE("the command line beats the file, which beats the code") {
  if (test::under_mpirun()) return;
  CHECK(fan_out({}) == 3);
  CHECK(fan_out({"+via", "x=tree"}) == 3);
  CHECK(fan_out({"+via", "x=node_tree"}) == 4);
  CHECK(fan_out({"+via", "x=direct"}) == 15);
  CHECK(fan_out({"+via", "x=none"}) == 0);
  CHECK(fan_out({"+via", "x=hypercube"}) == 4);
  const std::string path =
      saved("\xEF\xBB\xBF# mine\r\n[strategy.x]\r\n\tkind = 'Tree'\r\ndegree = 5");
  CHECK(fan_out({"+config", path}) == 5);
  CHECK(fan_out({"+via", "x=tree:degree=7", "+config", path}) == 7);
  CHECK(fan_out({"+config", path, "+via", "x=ring"}) == 1);
}

TEST_CASE("a strategy attaches to a method that never asked for one") {
  const std::string path = saved("[strategy.f]\nkind = \"ring\"\nmethods = [\"Node::forces\"]\n");
  for (test::Setup setup : test::setups(3)) {
    setup.flags.insert(setup.flags.end(), {"+config", path, with_statistics()});
    test::succeed(setup, []() -> Task<> {
      const auto nodes = amulet::Group<Node>::create();
      co_await nodes.ready();
      const int last = amulet::num_pes() - 1;
      for (int i = 0; i < 3; ++i) nodes[last].send<&Node::forces>(1);
      nodes.section({0, last}).broadcast<&Node::forces>(10);
      nodes.broadcast<&Node::forces>(100);
      co_await amulet::quiescence();
      CHECK(co_await nodes[last].call<&Node::sum>() == 113);
      CHECK(test::figures_of("f").messages == (last == 0 ? 4 : 5));
      CHECK(test::figures_of("f").kind == "ring");
    });
  }
}

TEST_CASE("the strategy named * carries all that has no other") {
  for (test::Setup setup : test::setups(3)) {
    setup.flags.insert(setup.flags.end(), {"+via", "*=ring", "+via", "*=streaming:period=1us",
                                           "+via", "f=tree:methods=Node::sum", with_statistics()});
    test::succeed(setup, []() -> Task<> {
      const auto nodes = amulet::Group<Node>::create();
      co_await nodes.ready();
      for (int i = 0; i < 3; ++i) nodes[amulet::num_pes() - 1].send<&Node::forces>(1);
      nodes.via("own", comlib::Direct{})[0].send<&Node::forces>(10);
      co_await amulet::quiescence();
      CHECK(test::figures_of("*").messages == 3);
      CHECK(test::figures_of("*").kind == "streaming");
      CHECK(test::figures_of("own").messages == 1);
      CHECK(co_await nodes[0].call<&Node::sum>() == (amulet::num_pes() == 1 ? 13 : 10));
      CHECK(test::figures_of("f").messages == 1);
      CHECK(test::figures_of("*").messages == 3);
    });
  }
}

TEST_CASE("only the methods that a job attaches leave the plain path, and only during that job") {
  if (test::under_mpirun()) return;
  using amulet::detail::handler_of, amulet::detail::SendEntry;
  const auto& attached = handler_of<SendEntry<Node, &Node::forces>>;
  test::succeed(on_16_pes({"+via", "f=ring:methods=Node::forces"}), [&]() -> Task<> {
    CHECK(attached.is_diverted() != 0);
    CHECK(handler_of<SendEntry<Node, &Node::talk_to_itself>>.is_diverted() == 0);
    CHECK((amulet::detail::this_pe().outbox.attention() & ~amulet::detail::Sender::kFlushing) == 0);
    co_await amulet::Group<Node>::create()[1].call<&Node::forces>(1);
  });
  CHECK(attached.is_diverted() == 0);
}

TEST_CASE("an all-to-all sends one bundle on each of its router's links") {
  if (test::under_mpirun()) return;
  for (const auto& [router, links] :
       {std::pair{"mesh2d", 6U}, {"mesh3d", 5U}, {"hypercube", 4U}, {"staggered", 15U}}) {
    test::succeed(on_16_pes({"+via", std::string("x=each_to_many:router=") + router}),
                  [&]() -> Task<> {
                    const auto nodes = amulet::Group<Node>::create();
                    amulet::Promise<> done;
                    nodes.broadcast<&Node::all_to_all>(
                        nodes.via("x", comlib::EachToMany{.on_finish = done.callback()}));
                    co_await done.future();
                    CHECK(co_await nodes.reduce<&Node::bundles>(amulet::op::max, "x") == links);
                    CHECK(co_await nodes.reduce<&Node::sum>(amulet::op::min) == 16);
                  });
  }
}

void check_refused(const Flags& flags, const std::string& message) {
  const test::Ending ending = test::run_job(on_16_pes(flags), []() -> Task<> { co_return; });
  CHECK(ending.code == 2);
  CHECK_MESSAGE(test::contains(ending.error, message), ending.error);
}

TEST_CASE("a mistake stops the job at start-up, with its place and the nearest name") {
  if (test::under_mpirun()) return;
  const auto in_file = [](const std::string& text, const std::string& message) {
    check_refused({"+config", saved("[strategy.x]\n" + text)}, "comlib.toml:" + message);
  };
  in_file("kind = 'each_to_many'\nrouter = 'mesh2'",
          R"(3: unknown router "mesh2"; did you mean "mesh2d"?)");
  in_file("kind = 'tre'", R"(2: unknown kind "tre"; did you mean "tree"?)");
  in_file("kind = 'tree'\ndegre = 2", R"(3: tree has no option "degre"; did you mean "degree"?)");
  in_file("kind = 'tree'\ndegree = 0", "3: degree needs a whole number from 1 to");
  in_file("kind = 'tree'\ndegree = 2.5", "3: degree needs a whole number");
  in_file("kind = 'streaming'\nperiod = 5", "3: period needs a time");
  in_file("kind = 'ring'\nmethods = [\n'Node::force']", "4: this program sends to no method");
  in_file("knd = 'ring'", R"(2: unknown key "knd"; did you mean "kind"?)");
  in_file("", "1: [strategy.x] needs a kind");
  in_file("kind = ring", "2: ");
  in_file("kind = 'ring'\n[strategies.y]",
          R"(3: "strategies" is not a [strategy.NAME] table; did)");
  in_file(
      "kind = 'ring'\nmethods = 'Node::sum'\n[strategy.y]\nkind = 'tree'\nmethods = 'Node::sum'",
      "6: Node::sum already has a strategy");
  check_refused({"+config", "/no/such/file"}, "cannot read /no/such/file");
  check_refused({"+via", "ring"}, "write NAME=KIND");
  check_refused({"+via", "x=tree:4"}, "is not KEY=VALUE");
  check_refused({"+via", "x=ring:methods=Nod::sum"}, R"(no method "Nod::sum"; did you mean)");
  CHECK(test::contains(test::run_job({{"+via", "help"}}, {}).output, "fragment=64K"));
}

/// What `action` writes to the standard error.
std::string warnings_of(const std::function<void()>& action) {
  std::FILE* file = std::tmpfile();
  const int original = dup(STDERR_FILENO);
  dup2(fileno(file), STDERR_FILENO);
  action();
  dup2(original, STDERR_FILENO);
  close(original);
  std::string text(lseek(fileno(file), 0, SEEK_END), 0);
  CHECK(pread(fileno(file), text.data(), text.size(), 0) == std::ssize(text));
  std::fclose(file);
  return text;
}

TEST_CASE("a configured name that no PE used gets one warning") {
  const std::string path = saved("[strategy.last]\nkind = 'tree'\n[strategy.idle]\nkind = 'ring'");
  for (test::Setup setup : test::setups(1, false)) {
    setup.flags.insert(setup.flags.end(), {"+config", path, "+via", "lust=ring"});
    bool first_process = false;
    const std::string said = warnings_of([&] {
      const test::Ending ending = test::run_job(setup, [&]() -> Task<> {
        first_process = true;
        amulet::Group<Node>::create()[amulet::num_pes() - 1].send<&Node::talk_to_itself>();
        co_await amulet::quiescence();
      });
      CHECK(ending.code == 0);
    });
    CHECK(!test::contains(said, "strategy \"last\""));
    CHECK(test::contains(said, "comlib.toml:3: nothing used the strategy \"idle\"\n") ==
          first_process);
    CHECK(test::contains(said, R"(warning: +via lust=ring: nothing used the strategy "lust"; )"
                               R"(did you mean "last"?)") == first_process);
  }
}

struct Hoarder final : comlib::Strategy {
  explicit Hoarder(comlib::Link& link) : bundle(link) {}
  void submit(comlib::Link& /*link*/, const comlib::Parcel& parcel) override { bundle.add(parcel); }

  comlib::Bundle bundle;
};

struct Hoard {
  static std::unique_ptr<comlib::Strategy> make(comlib::Link& link) {
    return std::make_unique<Hoarder>(link);
  }
};

TEST_CASE("a bad value in code, or a strategy that never lets go, is an error") {
  if (test::under_mpirun()) return;
  comlib::define_strategy<Hoard>("hoard");
  CHECK_THROWS_AS(comlib::define_strategy<Hoard>("tree"), amulet::Error);
  const test::Ending ending = test::run_job(on_16_pes({}), []() -> Task<> {
    const auto nodes = amulet::Group<Node>::create();
    CHECK_THROWS_AS((void)nodes.via("x", comlib::Tree{0}), amulet::Error);
    CHECK_THROWS_AS(nodes.end_round(), amulet::Error);
    co_await nodes.via("x", Hoard{}).call<&Node::forces>(1);
  });
  CHECK(test::contains(ending.error, "still holds messages after a drain"));
}

}  // namespace configuration_test
