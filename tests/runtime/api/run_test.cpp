// A program's outside: flags, arguments, exit codes and output.
#include <cstdio>
#include <sstream>

#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;

struct Talker : Branch<Talker> {
  Task<> talk(int lines) const {
    for (int line = 0; line < lines; ++line) {
      print("{} {} ", my_pe(), line);
      if (line % 3 == 0) co_await yield();
      print("{}\n", std::string(line % 50 == 0 ? 40'000 : 5, 'x'));
    }
  }
  void leave(int code) const {
    quit(code);
    print("last words");
  }
  void mutter_and_fail() const {
    print("before the fall\n");
    throw std::runtime_error("fell");
  }
  void take(const std::string& /*text*/) const {}
  void spin() const { my_array()[(my_pe() + 1) % num_pes()].send<&Talker::spin>(); }
};

TEST_SUITE("alone") {
  TEST_CASE("runtime flags never reach the arguments, and -- ends them") {
    const std::array words{"app", "in put", "+p", "3", "", "+chaos=2", "-x", "--", "+p9", "--"};
    const int code = run(words.size(), words.data(), [](Arguments arguments) -> Task<int> {
      CHECK(arguments == Words{"in put", "", "-x", "+p9", "--"});
      co_return num_pes();
    });
    CHECK(code == 3);
  }

  TEST_CASE("an unknown flag or a bad value is named, and nothing runs") {
    const std::vector<std::pair<std::vector<const char*>, Has>> cases{
        {{"+simulat", "1"}, {"unknown flag +simulat", "did you mean", "+simulate"}},
        {{"+zzzzzz"}, {"unknown flag +zzzzzz", "+help"}},
        {{"++ppn", "2"}, {"++ppn", "amuletrun"}},
        {{"+p0"}, {"+p needs a whole number from 1", "not \"0\""}},
        {{"+p", "-2"}, {"+p needs", "not \"-2\""}},
        {{"+p4x"}, {"+p needs", "not \"4x\""}},
        {{"+p"}, {"+p needs a value"}},
        {{"+simulate", "+p2"}, {"+simulate needs a value"}},
        {{"+chaos", "99999999999999999999"}, {"+chaos needs a whole number"}},
        {{"+transport", "tcp"}, {"+transport needs auto or mpi, not \"tcp\""}},
        {{"+buffer-limit", "5"}, {"+buffer-limit needs a size of 1M or more"}},
        {{"+log", "all"}, {"+log needs", "not \"all\""}},
        {{"+help=1"}, {"+help takes no value"}},
        {{"+p4", "+ppn3"}, {"+p4", "+ppn 3"}},
    };
    for (auto [words, complaint] : cases) {
      words.insert(words.begin(), "app");
      int code = 0;
      CHECK(captured(stderr, [&] {
              code =
                  run(static_cast<int>(words.size()), words.data(), []() -> Task<> { co_return; });
            }) == complaint);
      CHECK(code == 2);
    }
  }

  TEST_CASE("+help lists the flags in place of running") {
    int code = -1;
    CHECK(captured(stdout, [&] { code = run({"+help"}, []() -> Task<int> { co_return 9; }); }) ==
          Has{"+p N", "+ppn N", "+transport", "+simulate SEED", "+chaos SEED", "+log", "+help"});
    CHECK(code == 0);
  }

  TEST_CASE("+log messages shows each send and receive with its peer, size and method") {
    const std::string log = captured(stderr, [] {
      run({"+p2", "+simulate", "1", "+log", "messages"}, []() -> Task<> {
        const auto talkers = Group<Talker>::create();
        co_await talkers.ready();
        talkers[1].send<&Talker::take>(std::string(92, 'x'));
        co_await quiescence();
      });
    });
    CHECK(log == Has{"amulet: PE 0 sends 100 bytes to PE 1: Talker::take\n",
                     "amulet: PE 1 receives 100 bytes from PE 0: Talker::take\n"});
  }

  TEST_CASE("main's result is the exit code, and no failure reads as 0 to a shell") {
    for (const auto& [result, code] : {std::pair{0, 0}, {7, 7}, {255, 255}, {256, 1}, {-512, 1}}) {
      CHECK(run({"+p2"}, [&]() -> Task<int> { co_return result; }) == code);
    }
    int code = 0;
    CHECK(captured(stderr, [&] { code = run({}, []() -> Task<> { co_await Future<>(); }); }) ==
          "amulet: error on PE 0, in main: this Future is empty: no operation made it\n");
    CHECK(code == 1);
  }

  TEST_CASE("outside a job print still writes, and the rest says that there is no job") {
    CHECK(captured(stdout, [] { print("{} left", 3); }) == "3 left");
    CHECK(error_of([] { my_pe(); }) == Has{"this thread is running no PE"});
    CHECK(error_of([] { Group<Talker>::create(); }) == Has{"this thread is running no PE"});
  }

  TEST_CASE("flush lets go of an unfinished line") {
    CHECK(captured(stdout, [] {
            run({}, []() -> Task<> {
              print("held");
              std::fputs("1", stdout);
              flush();
              std::fputs("2", stdout);
              co_return;
            });
          }) == "1held2");
  }
}

TEST_CASE("lines from many PEs come out whole, each PE's in order, and none is lost at the end") {
  constexpr int kLines = 120;
  for (const Setup& setup : setups(7)) {
    int pes = 0;
    std::istringstream output(succeed(setup, [&]() -> Task<> {
      pes = num_pes();
      co_await Group<Talker>::create().call<&Talker::talk>(kLines);
    }));
    Ints lines(pes);
    for (std::string line; std::getline(output, line);) {
      const int pe = std::stoi(line);
      const int number = lines.at(pe)++;
      REQUIRE((line == fmt::format("{} {} {}", pe, number,
                                   std::string(number % 50 == 0 ? 40'000 : 5, 'x'))));
    }
    CHECK(lines == Ints(pes, kLines));
  }
}

TEST_CASE("quit or an error on any PE ends a busy job everywhere, and its last output is kept") {
  for (const Setup& setup : setups(14)) {
    for (const bool fail : {false, true}) {
      bool is_first_process = false;
      const Ending ending = run_job(setup, [&]() -> Task<> {
        is_first_process = true;
        const auto talkers = Group<Talker>::create();
        co_await talkers.call<&Talker::spin>();
        const Proxy<Talker> last = talkers[last_pe()];
        fail ? last.send<&Talker::mutter_and_fail>() : last.send<&Talker::leave>(42);
        co_await for_ever();
      });
      CHECK(ending.code == (fail ? 1 : 42));
      if (is_first_process) CHECK(ending.output == (fail ? "before the fall\n" : "last words"));
    }
  }
}

}  // namespace
