// The rarer half of the specimen: each map, index, operation, strategy and kind of waiting work.
#pragma once

#include <algorithm>
#include <amulet/amulet.hpp>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/runtime/checkpoint/standard_types.hpp"

namespace specimen {

using amulet::Array;
using amulet::Callback;
using amulet::Tag;
using amulet::Task;
using Lines = std::vector<std::string>;
namespace comlib = amulet::comlib;
namespace op = amulet::op;

// Every option is spelt out, so that a release may change the defaults.
inline constexpr comlib::Streaming kStreaming{comlib::Router::mesh2d, 512,
                                              std::chrono::microseconds(300), 256, -2};

inline void print_sorted(Lines lines) {
  std::ranges::sort(lines);
  for (const std::string& line : lines) amulet::print("{}\n", line);
}

inline std::string joined(Lines words, const char* between) {
  std::ranges::sort(words);
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : between) + word;
  return text;
}

/// Writes down what it is told.
struct Clerk : amulet::Element<Clerk> {
  struct alignas(16) Wide {
    double low, high;
  };

  void number(int value) { notes.push_back(std::to_string(value)); }
  void truth(bool value) { number(value ? 1 : 0); }
  void text(const std::string& value) { notes.push_back(value); }
  void most(int value) { text("most " + std::to_string(value)); }
  /// The first argument puts the second out of alignment.
  void wide(char /*pad*/, const std::vector<Wide>& near, const std::vector<Wide>& far) {
    text("wide " + std::to_string(near.at(0).high + far.back().low));
  }
  int weigh(int value) {
    text("reduce " + std::to_string(value));
    return value;
  }
  Task<std::string> read_out(const char between) {
    if (mail.size() != 0) {
      const auto [first, second] = co_await mail.receive(Tag{1, 2, 3, 4});
      text("mail " + std::to_string(first) + " " + std::to_string(second));
    }
    co_return joined(notes, between == ',' ? ", " : " ");
  }
  void pup(auto& p) { p | notes; }

  amulet::Inbox<int, int> mail;
  Lines notes;
};

/// An operation of the user's, with a value of its own.
struct Longest {
  std::size_t limit = 0;
  std::string operator()(const std::string& a, const std::string& b) const {
    return (a.size() > b.size() ? a : b).substr(0, limit);
  }
};

struct Juror : amulet::Element<Juror> {
  /// Joins a round of each operation.
  void vote(const amulet::Proxy<Clerk>& clerk) {
    const int own = my_index() + 2;
    const auto number = clerk.callback<&Clerk::number>();
    contribute(op::sum, own + 2, number);
    contribute(op::product, own, number);
    contribute(op::min, own, number);
    contribute(op::max, own + 4, number);
    contribute(op::bit_and, own | 10, number);
    contribute(op::bit_or, 252 | own, number);
    contribute(op::bit_xor, own, number);
    contribute(op::logical_and, own != 2, clerk.callback<&Clerk::truth>());
    contribute(op::logical_or, own == 2, clerk.callback<&Clerk::truth>());
    contribute(op::concat, std::string("j"), clerk.callback<&Clerk::text>());
    contribute(Longest{7}, std::string(own == 2 ? "longest of all" : "short"),
               clerk.callback<&Clerk::text>());
  }
  /// Nothing awaits the result, so there is no frame.
  void nod() { allreduce(op::sum, 1); }
  Task<int> confer() { co_return co_await allreduce(op::sum, 3); }
  void propose(const Callback<int>& done) { contribute(op::max, my_index() + 1, done); }
  void settle() {
    set_load(1000.5);
    set_migratable(false);
  }
  void pup(auto& /*p*/) {}
};

/// At the checkpoint two of four have ended a round, and one of them the next too.
struct Talker : amulet::Element<Talker> {
  void talk(const Array<Clerk>& clerks) {
    clerks[0].send<&Clerk::number>(my_index());
    clerks.end_round();
  }
  void pup(auto& /*p*/) {}
};

struct Tick : amulet::Chare<Tick> {
  void tick() { ++count; }
  int read() const { return count; }
  void pup(auto& p) { p | count; }

  int count = 0;
};

struct Host : amulet::NodeBranch<Host> {
  Host() = default;
  explicit Host(int given) : setting(given) {}
  bool has(int expected) const { return setting == expected; }
  void inherit(const Host& old, bool /*heir*/) { setting = old.setting; }
  void pup(auto& p) { p | setting; }

  int setting = 0;
};

struct Code {
  bool operator==(const Code&) const = default;

  char letter = 0;
  std::int64_t digits = 0;
};

/// Knows the index that it was inserted at.
template <class I>
struct Peg : amulet::Element<Peg<I>, I> {
  Peg() = default;
  explicit Peg(const I& given) : index(given) {}
  bool is_at(const I& expected) const { return index == expected && this->my_index() == expected; }
  void pup(auto& p) { p | index; }

  I index{};
};

template <class I>
struct Pegs {
  Task<> insert(I index) {
    array = Array<Peg<I>>::create_empty();
    co_await array.insert(index, index);
    proxy = array[index];
  }
  Task<bool> is_at(I index) const {
    co_return proxy == array[index] && co_await proxy.template call<&Peg<I>::is_at>(index);
  }

  Array<Peg<I>> array;
  amulet::Proxy<Peg<I>> proxy;
};

struct Pin : amulet::Element<Pin, amulet::Index<2>> {
  void pup(auto& /*p*/) {}
  int one() const { return 1; }
};

struct Curios {
  Task<> set_up(std::size_t bulk) {
    values.fill();
    hosts = amulet::NodeGroup<Host>::create(9);
    for (const auto map :
         {amulet::map::block, amulet::map::round_robin, amulet::map::hash, amulet::map::curve}) {
      mapped.push_back(Array<Pin>::create(with(amulet::Map{map}), {2, 2}));
    }
    mapped.push_back(Array<Pin>::create(with(amulet::OnPe{amulet::num_pes() - 1}), {2, 2}));
    co_await huge.insert(UINT64_MAX);
    co_await grid.insert({-1, 2, 3});
    co_await coded.insert({'q', 77});
    clerks = Array<Clerk>::create(2);
    routed = through_each_strategy();

    jury = Array<Juror>::create(3);
    for (const int i : {0, 2}) co_await jury[i].call<&Juror::vote>(clerks[1]);
    co_await jury[0].call<&Juror::nod>();
    co_await jury[2].call<&Juror::nod>();
    co_await jury[2].call<&Juror::settle>();

    talkers = Array<Talker>::create(4);
    rounds = amulet::spawn<Tick>();
    co_await amulet::when_all(talkers.ready(), clerks.ready());
    for (const int i : {1, 1, 2}) co_await talkers[i].call<&Talker::talk>(in_rounds());
    co_await write_to_the_absent(bulk);
  }

  Task<> finish() const {
    for (const int i : {-1, 4}) co_await absent.insert(i);
    co_await jury[1].call<&Juror::vote>(clerks[1]);
    clerks[1].send<&Clerk::number>(co_await jury[1].call<&Juror::confer>() + 2);
    for (const int i : {0, 0, 2, 3, 3}) co_await talkers[i].call<&Talker::talk>(in_rounds());
    co_await amulet::quiescence();
    co_await absent.insert(4);  // A destroy was waiting for the first.

    amulet::print("absent[-1]: {}\n", co_await absent[-1].call<&Clerk::read_out>(','));
    amulet::print("jury: {}\n", co_await clerks[1].call<&Clerk::read_out>(' '));
    amulet::print("talk: {}, {} rounds\n", co_await clerks[0].call<&Clerk::read_out>(' '),
                  co_await rounds.call<&Tick::read>());
    co_await amulet::balance([](const amulet::Loads& loads) {
      for (const amulet::Loads::Object& each : loads.objects) {
        if (each.load > 1000)
          amulet::print("load {}{}\n", each.load, each.pinned ? ", pinned" : "");
      }
      return std::vector<amulet::Move>();
    });
    const auto verdict = [](const char* subject, bool kept) {
      amulet::print("{} are {}\n", subject, kept ? "kept" : "lost");
    };
    verdict("node branches", co_await hosts.reduce<&Host::has>(op::logical_and, 9));
    int pins = 0;
    for (const Array<Pin>& array : mapped) pins += co_await array.reduce<&Pin::one>(op::sum);
    verdict("arrays of each map", pins == 20);
    verdict("indices", co_await huge.is_at(UINT64_MAX) && co_await grid.is_at({-1, 2, 3}) &&
                           co_await coded.is_at({'q', 77}));
    verdict("all strategies' options", routed == through_each_strategy());
    verdict("standard types", values.is_filled());
  }

  Array<Clerk> in_rounds() const {
    return clerks.via(
        "talk",
        comlib::EachToMany{comlib::Router::hypercube, talkers, clerks.section({0}),
                           rounds.callback<&Tick::tick>(), 4096, std::chrono::milliseconds(2)});
  }

  std::vector<Callback<int>> through_each_strategy() const {
    std::vector<Callback<int>> callbacks;
    for (const Array<Clerk>& proxy :
         {clerks.via("a", comlib::Direct{}), clerks.via("b", comlib::Ring{}),
          clerks.via("c", comlib::MultiRing{3}), clerks.via("d", comlib::NodeTree{5}),
          clerks.via("e", comlib::Hypercube{}), clerks.via("f", comlib::Auto{}),
          clerks.via("g", comlib::Pipeline{comlib::Pipeline::Shape::ring, 4096})}) {
      callbacks.push_back(proxy.callback<&Clerk::number>());
    }
    return callbacks;
  }

  Task<> write_to_the_absent(std::size_t bulk) {
    absent = Array<Clerk>::create_empty();
    absent[-1].with(amulet::Priority{-3}).send<&Clerk::text>("a chore");
    absent.via("h", kStreaming)[-1].send<&Clerk::text>("send 1 2");
    absent[-1].send<&Clerk::mail>(Tag{1, 2, 3, 4}, 5, 6);
    std::vector<Clerk::Wide> far(bulk);
    far.back().low = 0.5;
    absent[-1].call<&Clerk::wide>('p', std::vector<Clerk::Wide>{{0, 0.25}}, std::move(far));
    absent.section({-1}).reduce<&Clerk::weigh>(op::sum, 4);
    absent[4].destroy();
    // This array is destroyed, but has yet to deliver a result.
    const auto dismissed = Array<Juror>::create(3);
    co_await dismissed.call<&Juror::propose>(absent[-1].callback<&Clerk::most>());
    dismissed.destroy();
  }

  StandardTypes values;
  amulet::NodeGroup<Host> hosts;
  std::vector<Array<Pin>> mapped;
  Pegs<std::uint64_t> huge;
  Pegs<amulet::Index<3>> grid;
  Pegs<Code> coded;
  Array<Clerk> clerks, absent;
  std::vector<Callback<int>> routed;
  Array<Juror> jury;
  Array<Talker> talkers;
  amulet::Proxy<Tick> rounds;
};

}  // namespace specimen
