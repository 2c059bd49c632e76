// What the tests of the scheduler, of objects and of the interface have in common.
#pragma once

#include <chrono>
#include <cstdlib>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/captured.hpp"
#include "tests/support/jobs.hpp"

namespace test {

using Ints = std::vector<int>;
using Words = std::vector<std::string>;

inline Ints count_to(int count) {
  Ints all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

inline Ints sorted(Ints values) {
  std::ranges::sort(values);
  return values;
}

/// A folder that does not exist, within the test's own.
inline std::string scratch_folder() {
  const char* base = std::getenv("TEST_TMPDIR");
  REQUIRE_MESSAGE(base != nullptr, "set TEST_TMPDIR to an empty folder");
  return std::string(base) + "/scratch";
}

inline int last_pe() { return amulet::num_pes() - 1; }

/// Keeps the PE busy, as a long method would.
inline void compute_for(amulet::Duration length) {
  const auto end = std::chrono::steady_clock::now() + length;
  while (std::chrono::steady_clock::now() < end) {
  }
}

/// `CHECK(text == Has{"a", "b"})` wants those pieces in that order, and prints both if not.
class Has {
 public:
  /// Not from an initializer_list, whose strings crash g++ 13 beside a co_await.
  Has(const std::convertible_to<std::string> auto&... pieces) : pieces_{std::string(pieces)...} {}

  friend bool operator==(const std::string& text, const Has& has) {
    std::size_t at = 0;
    for (const std::string& piece : has.pieces_) {
      at = text.find(piece, at);
      if (at == std::string::npos) return false;
      at += piece.size();
    }
    return true;
  }
  friend doctest::String toString(const Has& has) {
    std::string text = "...";
    for (const std::string& piece : has.pieces_) text += piece + "...";
    return text.c_str();
  }

 private:
  Words pieces_;
};

inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const amulet::Error& error) {
    return error.what();
  }
  return "no error";
}

template <class Awaitable>
amulet::Task<std::string> error_awaiting(Awaitable awaitable) {
  try {
    co_await awaitable;
  } catch (const std::exception& error) {
    co_return error.what();
  }
  co_return "no error";
}

/// Waits for what never comes, so that the job ends by an error or as a deadlock.
inline amulet::Future<> for_ever() { return amulet::Promise<>().future(); }

/// Each of a few jobs must end with code 1 and this report.
inline void fails_with(const Has& report, const Program& program) {
  for (const Setup& setup : setups(7, false)) {
    const Ending ending = run_job(setup, program);
    INFO("job: ", setup.flags.front(), " ", setup.flags.back());
    CHECK(ending.code == 1);
    CHECK(ending.error == report);
  }
}

/// Simulated, as two threads, or on the processes under mpirun.
inline std::vector<Setup> setups_with_peers(std::uint64_t seed_count) {
  std::vector<Setup> all = setups(seed_count, false);
  std::erase_if(all, [](const Setup& setup) { return setup.flags.front() == "+p1"; });
  return all;
}

}  // namespace test

template <class T>
struct doctest::StringMaker<std::vector<T>> {
  static String convert(const std::vector<T>& values) {
    String text = "{";
    for (const T& value : values) text += toString(value) + ",";
    return text + "}";
  }
};
