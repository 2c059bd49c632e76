// What auto does with messages to single objects, outside rounds.
#include "amulet/runtime/api/settings.hpp"
#include "tests/comlib/support.hpp"

namespace {

struct Sprayer : amulet::Branch<Sprayer> {
  amulet::Task<> spray(amulet::Group<Sprayer> routed, int count) {
    for (int i = 0; i < count; ++i) {
      routed[i % amulet::num_pes()].send<&Sprayer::hit>();
      co_await amulet::throttle();
    }
  }
  void hit() { ++hits; }
  int total() const { return hits; }
  std::uint64_t bundles() const { return test::figures_of("x").bundles; }

  int hits = 0;
};

TEST_CASE("auto bundles long streams on crowded CPUs, and leaves short bursts alone" *
          doctest::skip(test::under_mpirun())) {
  constexpr int kPes = 24;
  for (const std::uint64_t seed : test::seeds(3)) {
    test::Setup setup{{fmt::format("+simulate={}", seed), fmt::format("+p{}", kPes)},
                      [](amulet::detail::Settings& settings) {
                        settings.machine.network.overhead = std::chrono::microseconds(10);
                        settings.machine.network.cpus = 2;
                      }};
    test::succeed(setup, []() -> amulet::Task<> {
      const auto sprayers = amulet::Group<Sprayer>::create();
      const auto routed = sprayers.via("x", amulet::comlib::Auto{});
      int sent = 0;
      const auto bundles_after = [&](int count) -> amulet::Task<std::uint64_t> {
        sprayers.broadcast<&Sprayer::spray>(routed, count);
        co_await amulet::quiescence();
        sent += count * kPes;
        CHECK(co_await sprayers.reduce<&Sprayer::total>(amulet::op::sum) == sent);
        co_return co_await sprayers.reduce<&Sprayer::bundles>(amulet::op::sum);
      };
      CHECK(co_await bundles_after(kPes) == 0);
      const std::uint64_t streamed = co_await bundles_after(10'000);
      CHECK(streamed > 0);
      CHECK(streamed < 10'000 * kPes / 50);
      const std::uint64_t settled = co_await bundles_after(kPes);
      CHECK(co_await bundles_after(kPes) == settled);
    });
  }
}

}  // namespace
