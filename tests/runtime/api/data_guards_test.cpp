// What travels arrives whole and aligned, or somebody is told.
#include "tests/runtime/api/checks.hpp"

namespace data_guards {
namespace {

using namespace amulet;
using namespace test;

struct Rule {
  virtual ~Rule() = default;
  void pup(auto& /*p*/) {}
};
struct SpecialRule : Rule {
  void pup(auto& p) { Rule::pup(p); }
};

struct Plain {
  int kept = 1;
};
struct Extended : Plain {
  int lost = 2;
};

/// With `Skew` -1 it unpacks less than it packs, and with 1 more.
template <int Skew>
struct Skewed {
  void pup(auto& p) {
    p | first;
    if (p.unpacking() == (Skew > 0)) p | second;
  }
  Skewed operator+(const Skewed& other) const { return {first + other.first, 0}; }
  int first = 1;
  int second = 7;
};

struct Brittle {
  void pup(auto& p) {
    p | value;
    if (p.unpacking()) throw std::runtime_error("it broke");
  }
  Brittle operator+(const Brittle& /*other*/) const { return *this; }
  int value = 0;
};

template <std::size_t Alignment>
struct alignas(Alignment) Lanes {
  bool is_aligned() const {
    const volatile auto address = reinterpret_cast<std::uintptr_t>(this);
    return address % Alignment == 0;
  }
  std::array<double, Alignment / sizeof(double)> values{};
};

struct Mixin {
  Inbox<int> early;
};

struct Host : Mixin, Element<Host> {
  void pup(auto& p) { p | lanes; }

  void apply(const Rule& /*rule*/) const {}
  void apply_optional(const std::optional<Rule>& /*rule*/) const {}
  const Rule& rule() const { return special; }
  int take(Plain plain) const { return plain.kept; }
  void take_brittle(const Brittle& /*value*/) const {}
  Task<> linger_with(Brittle /*value*/) const { co_return; }
  Brittle brittle() const { return {}; }
  Skewed<-1> skewed() const { return {}; }
  bool yes() const { return true; }
  std::uint8_t hundred() const { return 100; }
  void hop() { migrate((my_pe() + 1) % num_pes()); }
  Task<int> read_mail() { co_return (10 * co_await early.receive()) + co_await late.receive(); }

  template <std::size_t N>
  Task<bool> in_frame(Lanes<N> by_value, const Lanes<N>& borrowed,
                      std::span<const Lanes<N>> viewed) {
    const Lanes<N> local;
    const Lanes<N> returned = co_await []() -> Task<Lanes<N>> { co_return {}; }();
    self().send<&Host::wide>(Tag{}, Lanes<64>{});
    const Lanes<64> received = co_await wide.receive();
    co_return by_value.is_aligned() && borrowed.is_aligned() && viewed[0].is_aligned() &&
        local.is_aligned() && returned.is_aligned() && received.is_aligned() && lanes.is_aligned();
  }

  Inbox<int> late;
  Inbox<Lanes<64>> wide;
  SpecialRule special;
  Lanes<128> lanes;
};

template <int Skew>
struct Lopsided : Element<Lopsided<Skew>> {
  void pup(auto& p) { p | value; }
  void hop() { this->migrate(last_pe()); }
  Skewed<Skew> value;
};

std::string warnings_of(const Program& program) {
  return captured(stderr, [&] { succeed(simulated(3, 1), program); });
}

TEST_CASE("a polymorphic object given for its base is refused, as an argument or a result") {
  everywhere(
      []() -> Task<> {
        const auto hosts = Array<Host>::create(3);
        const SpecialRule special;
        const Rule& rule = special;
        const Has sliced{"Rule holds a", "SpecialRule", "sliced"};
        CHECK(error_of([&] { hosts[2].send<&Host::apply>(rule); }) == sliced);
        CHECK(error_of([&] { hosts[2].send<&Host::apply>(special); }) == sliced);
        CHECK(error_of([&] { hosts[2].send<&Host::apply_optional>(rule); }) == sliced);
        CHECK(error_of([&] { hosts.broadcast<&Host::apply>(rule); }) == sliced);
        CHECK(error_of([&] { hosts[2].callback<&Host::apply>()(special); }) == sliced);
        CHECK(co_await error_awaiting(hosts[2].call<&Host::rule>()) == sliced);
        CHECK(error_of([&] { (void)share(rule); }) == sliced);
        CHECK(error_of([&] { Promise<Rule>().set_value(special); }) == sliced);
        co_await hosts.call<&Host::apply>(*co_await share(Rule()));
      },
      3);
}

TEST_CASE("what a right program may do gets one warning, and its result" *
          doctest::test_suite("alone")) {
  const auto once = [](const std::string& text, const Has& words) {
    CHECK(text == words);
    CHECK(std::ranges::count(text, '\n') == 1);
  };
  once(warnings_of([]() -> Task<> {
         CHECK(co_await Array<Host>::create(5).reduce<&Host::take>(op::sum, Extended{}) == 5);
       }),
       {"Extended is packed as its base", "Plain"});
  once(warnings_of(
           []() -> Task<> { CHECK(co_await Array<Host>::create(5).reduce<&Host::yes>(op::sum)); }),
       {"a sum of bool values"});
  once(warnings_of([]() -> Task<> {
         CHECK(co_await Array<Host>::create(3).reduce<&Host::hundred>(op::exact_sum) == 44);
       }),
       {"a sum of unsigned char values"});
  once(warnings_of([]() -> Task<> {
         const auto hosts = Array<Host>::create(3);
         for (const int i : {1, 2}) CHECK((co_await hosts[i].call<&Host::skewed>()).first == 1);
       }),
       {"a pup in", "Skewed<-1> unpacks less than it packs"});
  once(warnings_of([]() -> Task<> {
         CHECK((co_await Array<Host>::create(3).reduce<&Host::skewed>(op::sum)).first == 3);
       }),
       {"a pup in op::sum of", "Skewed<-1> unpacks less than it packs"});
}

TEST_CASE("a migrating object's pup that unpacks too little or too much is named") {
  for (const Setup& setup : setups_with_peers(3)) {
    const auto error_for = [&]<int Skew>() {
      return run_job(setup,
                     []() -> Task<> {
                       Array<Lopsided<Skew>>::create(1)[0].template send<&Lopsided<Skew>::hop>();
                       co_await for_ever();
                     })
          .error;
    };
    CHECK(error_for.operator()<-1>() ==
          Has{"the pup of", "Lopsided<-1>[0] unpacks less than it packs"});
    CHECK(error_for.operator()<1>() == Has{"the pup of", "Lopsided<1>[0] failed", "too short"});
  }
}

TEST_CASE("a value that cannot be unpacked is an error for whoever awaits it") {
  everywhere(
      []() -> Task<> {
        const auto hosts = Array<Host>::create(4);
        const Has broke{"it broke"};
        CHECK(co_await error_awaiting(hosts[3].call<&Host::brittle>()) ==
              Has{"result of call<", "brittle>", "it broke"});
        CHECK(co_await error_awaiting(hosts[3].call<&Host::take_brittle>(Brittle{})) == broke);
        CHECK(co_await error_awaiting(hosts[3].call<&Host::linger_with>(Brittle{})) == broke);
        CHECK(co_await error_awaiting(hosts.reduce<&Host::brittle>(op::sum)) == broke);
        CHECK(co_await error_awaiting(hosts.section({0, 3}).reduce<&Host::brittle>(op::sum)) ==
              broke);
        Promise<Brittle> promise;
        promise.callback()(Brittle{});
        CHECK(co_await error_awaiting(promise.future()) == broke);
      },
      7);
}

TEST_CASE("an inbox in an earlier base class moves with its object") {
  everywhere(
      []() -> Task<> {
        const Proxy<Host> host = Array<Host>::create(1)[0];
        co_await host.call<&Host::early>(Tag{}, 4);
        co_await host.call<&Host::late>(Tag{}, 2);
        co_await host.call<&Host::hop>();
        CHECK(co_await host.call<&Host::read_mail>() == 42);
      },
      7);
}

TEST_CASE("over-aligned values are aligned in frames, messages, inboxes and elements") {
  everywhere(
      []() -> Task<> {
        const auto hosts = Array<Host>::create(16);
        const std::vector<Lanes<32>> narrow(2);
        const std::vector<Lanes<512>> broad(2);
        CHECK(co_await hosts.reduce<&Host::in_frame<32>>(op::logical_and, narrow[0], narrow[0],
                                                         narrow));
        CHECK(co_await hosts.reduce<&Host::in_frame<512>>(op::logical_and, broad[0], broad[0],
                                                          broad));
        CHECK(co_await hosts[15].call<&Host::in_frame<32>>(narrow[0], narrow[0], narrow));
      },
      2);
}

}  // namespace
}  // namespace data_guards
