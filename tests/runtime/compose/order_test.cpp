// InOrder: messages start in the order sent, whatever moves, and leave no state behind.
#include <amulet/compose.hpp>

#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/ordering.hpp"
#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;

struct Scribe : Element<Scribe> {
  void note(int number, const std::vector<char>& /*ballast*/) {
    notes.push_back(number);
    if (number % 5 == 0) migrate((my_pe() + 1) % num_pes());
  }
  Task<> note_slowly(int number) {
    notes.push_back(number);
    co_await yield();
  }
  void end() { destroy(); }
  /// It sends ten, moves, and goes on.
  void dictate(const Proxy<Scribe>& to, int first, int end) {
    for (int i = first; i < first + 10; ++i) {
      const auto ranked = to.with(Priority{(i * 7 % 5) - 2});
      if (i % 4 == 0) ranked.call<&Scribe::note_slowly>(i);
      if (i % 4 != 0) ranked.send<&Scribe::note>(i, std::vector<char>(i % 7 == 0 ? 100'000 : 1));
    }
    migrate((my_pe() + 2) % num_pes());
    if (first + 10 < end) self().send<&Scribe::dictate>(to, first + 10, end);
  }
  Ints read() const { return notes; }
  std::size_t streams() const {
    const auto* extras = state_of(*this).rare;
    if (extras == nullptr || !extras->ordering) return 0;
    return extras->ordering->incoming.size() + extras->ordering->outgoing.size();
  }
  void pup(auto& p) { p | notes; }

  Ints notes;
};
using Scribes = Array<Scribe>;

/// The first of two tells the second to count, and each ends.
struct Pair : Chare<Pair> {
  explicit Pair(const Callback<Ints>& done) : done(done) {}
  explicit Pair(const Proxy<Pair>& second) {
    for (int i = 0; i < 6; ++i) second.with(InOrder{}).with(Priority{-i}).send<&Pair::count>(i);
    destroy();
  }
  void count(int number) {
    heard.push_back(number);
    if (heard.size() < 6) return;
    done(heard);
    destroy();
  }

  Callback<Ints> done;
  Ints heard;
};

struct Auditor : Branch<Auditor> {
  std::size_t leftovers() const {
    amulet::detail::Pe& pe = amulet::detail::this_pe();
    std::size_t count = amulet::detail::ordering_of_main(pe).outgoing.size();
    for (const auto& [id, collection] : pe.collections->known()) {
      count += collection->locations->notes().notes().size();
    }
    return count;
  }
};

TEST_CASE("ordered messages start in the order sent, while both ends move, under every strategy") {
  everywhere([]() -> Task<> {
    const auto scribes = Scribes::create(8);
    const auto ordered = scribes.with(InOrder{});
    co_await finish([&] {
      scribes[0].send<&Scribe::dictate>(ordered[7], 0, 40);
      scribes[1].send<&Scribe::dictate>(ordered.via("s", comlib::Streaming{})[6], 0, 40);
      scribes[2].send<&Scribe::dictate>(
          scribes.via("p", comlib::Pipeline{.fragment = 4096})[5].with(InOrder{}), 0, 40);
      for (int i = 0; i < 40; ++i) ordered[4].with(Priority{-i}).send<&Scribe::note_slowly>(i);
    });
    for (const Ints& notes : co_await scribes.section(4, 8, 1).gather<&Scribe::read>()) {
      CHECK(notes == count_to(40));
    }
  });
}

TEST_CASE("a stream waits for its index to be inserted, and goes on with the next element there") {
  everywhere([]() -> Task<> {
    const auto scribes = Scribes::create_empty();
    const auto ordered = scribes[3].with(InOrder{});
    for (int i = 0; i < 12; ++i) {
      if (i == 5) ordered.with(Priority{-i}).send<&Scribe::end>();
      ordered.with(Priority{-i}).send<&Scribe::note>(i, std::vector<char>());
    }
    co_await scribes.insert(3);
    co_await quiescence();
    co_await scribes.insert(3);
    const Ints notes = co_await ordered.call<&Scribe::read>();
    CHECK(notes == Ints{5, 6, 7, 8, 9, 10, 11});
  });
}

TEST_CASE("a stream's state ends with either object") {
  everywhere([]() -> Task<> {
    const auto auditors = Group<Auditor>::create();
    const auto scribes = Scribes::create(6);
    const auto ordered = scribes.with(InOrder{});
    co_await finish([&] {
      for (int i = 0; i < 6; i += 2) scribes[i].send<&Scribe::dictate>(ordered[i + 1], 0, 10);
      ordered[4].send<&Scribe::note_slowly>(0);
    });
    CHECK(co_await scribes.reduce<&Scribe::streams>(op::sum) == 7);
    for (const int index : {0, 3, 4, 5}) scribes[index].destroy();
    co_await quiescence();
    CHECK(co_await scribes.reduce<&Scribe::streams>(op::sum) == 0);
    CHECK(co_await auditors.reduce<&Auditor::leftovers>(op::sum) == 0);
    Promise<Ints> heard;
    spawn<Pair>(spawn<Pair>(heard.callback()));
    CHECK(co_await heard.future() == count_to(6));
    co_await ordered[1].call<&Scribe::read>();
    co_await scribes.destroy();
    CHECK(co_await error_awaiting(ordered[2].call<&Scribe::read>()) ==
          Has("Scribe::read cannot run"));
    co_await quiescence();
    CHECK(co_await auditors.reduce<&Auditor::leftovers>(op::sum) == 0);
  });
}

}  // namespace
