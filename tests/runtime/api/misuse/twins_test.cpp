// A program cannot start if two of its classes share a name, as messages could reach the wrong one.
#include <doctest/doctest.h>

#include "amulet/runtime/api/job.hpp"
#include "tests/runtime/api/misuse/twin.hpp"

TEST_CASE("classes of one name in two anonymous namespaces are refused") {
  const auto run_twins = [] {
    amulet::detail::Job({}).run_to_end([] {
      amulet::spawn<Twin>();
      spawn_other_twin();
    });
  };
  CHECK_THROWS_WITH_AS(run_twins(),
                       "two source files each define Twin in an anonymous namespace, and messages "
                       "cannot tell them apart; rename one",
                       amulet::Error);
}
