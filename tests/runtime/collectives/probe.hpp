// An element that does as it is told and remembers what it saw, for the directed tests.
#pragma once

#include <algorithm>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "amulet/runtime/machine/random.hpp"
#include "tests/support/jobs.hpp"

namespace probes {

using namespace amulet;
using test::everywhere;

using Ints = std::vector<int>;
using Rounds = std::vector<Ints>;
using Logs = std::map<int, Ints>;  ///< By index.

inline Ints up_to(int end, int first = 0) {
  Ints all(end - first);
  std::iota(all.begin(), all.end(), first);
  return all;
}

inline Ints sorted(Ints values) {
  std::sort(values.begin(), values.end());
  return values;
}

inline int last_pe() { return num_pes() - 1; }

inline bool says(const std::string& error, const char* words) {
  return error.find(words) != std::string::npos;
}

/// Keeps the results that are called back to PE 0, each sorted, in their order of arrival.
class Sink : public Branch<Sink> {
 public:
  void take(Ints values) { rounds.push_back(sorted(std::move(values))); }

  Rounds rounds;
};

class Results {
 public:
  Callback<Ints> callback() const { return sink_[0].callback<&Sink::take>(); }
  Task<Rounds> when_quiet() const {
    co_await quiescence();
    co_return sink_.local()->rounds;
  }

 private:
  Group<Sink> sink_ = Group<Sink>::create();
};

class Probe : public Element<Probe> {
 public:
  Probe() = default;
  explicit Probe(const Callback<Ints>& to) { give(0, to); }
  void pup(auto& p) { p | seen_ | moves_; }

  void note(int number) { seen_.push_back(number); }
  void note_and_wander(int number) {
    note(number);
    wander();
  }
  Logs log() const { return {{my_index(), seen_}}; }
  /// Its index plus `base`.
  Ints value(int base) const { return {base + my_index()}; }
  void give(int base, const Callback<Ints>& to) { contribute(op::concat, value(base), to); }
  void adopt(int index) { my_array().insert(index); }
  int pe() const { return my_pe(); }
  void move_to(int pe) { migrate(pe); }
  void wander() {
    const int pe = static_cast<int>(detail::Random(++moves_, my_index()).below(2 * num_pes()));
    if (pe < num_pes()) migrate(pe);
  }
  Task<Ints> value_when_told(int base) {
    co_await told.receive(Tag{base});
    co_return value(base);
  }

  Inbox<> told;

 private:
  Ints seen_;
  int moves_ = 0;
};

using Probes = Array<Probe>;

inline Future<Logs> logs_of(const Probes& probes) { return probes.reduce<&Probe::log>(op::concat); }

inline Task<Ints> members_of(Probes probes) {
  co_return sorted(co_await probes.reduce<&Probe::value>(op::concat, 0));
}

/// The text of what it throws, or nothing.
template <class Awaitable>
Task<std::string> error_of(Awaitable awaitable) {
  try {
    co_await std::move(awaitable);
  } catch (const Error& error) {
    co_return error.what();
  }
  co_return "";
}

}  // namespace probes
