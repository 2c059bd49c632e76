// What the workloads share: their signatures, a stopwatch, and the result line.
//
// No workload may name amulet::balance(): a program that does so anywhere times every method.
#pragma once

#include <amulet/amulet.hpp>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <vector>

namespace bench {

/// A workload's arguments. A word from a list of choices is given as its position in that list.
using Numbers = std::vector<std::int64_t>;

/// In the order of the choices in main.cpp.
enum class HaloKind : std::uint8_t { dense, sparse, moved, priority, reduce, all };
enum class SendKind : std::uint8_t {
  plain,
  sparse,
  priority,
  priorities,
  call,
  streaming,
  each_to_many,
  scoped
};
/// Whether messages have a strategy, and whether an all-to-all then awaits `round_done` too.
enum class Carriage : std::uint8_t { plain, via, awaited };
enum class Matching : std::uint8_t { untagged, tagged };
/// What the other PEs do during a loop. With `plain` they are busy, and the loop is not shared.
enum class Company : std::uint8_t { idle, busy, plain };

amulet::Task<> ring(Numbers numbers);
amulet::Task<> pingpong(Numbers numbers);
amulet::Task<> flood(Numbers numbers);
amulet::Task<> stencil(Numbers numbers);
amulet::Task<> halo(Numbers numbers);
amulet::Task<> costs(Numbers numbers);
amulet::Task<> exchange(Numbers numbers);
amulet::Task<> allreduce(Numbers numbers);
amulet::Task<> agree(Numbers numbers);
amulet::Task<> broadcast(Numbers numbers);
amulet::Task<> migrate(Numbers numbers);
amulet::Task<> create(Numbers numbers);
amulet::Task<> fib(Numbers numbers);
amulet::Task<> loop(Numbers numbers);
amulet::Task<> wake(Numbers numbers);
amulet::Task<> hits(Numbers numbers);
amulet::Task<> points(Numbers numbers);

class Stopwatch {
 public:
  double nanoseconds_each(std::int64_t count) const {
    const std::chrono::duration<double, std::nano> elapsed = amulet::now() - start_;
    return elapsed.count() / static_cast<double>(count);
  }

 private:
  amulet::Duration start_ = amulet::now();
};

inline void report(std::string_view workload, double value, std::string_view unit) {
  amulet::print("RESULT {} {:.1f} {}\n", workload, value, unit);
}

template <class T>
void require_equal(std::string_view what, const T& found, const std::type_identity_t<T>& wanted) {
  if (found != wanted) throw amulet::Error(fmt::format("{} is {}, not {}", what, found, wanted));
}

template <class T, class... Args>
amulet::Task<amulet::Array<T>> make_array(std::int64_t size, Args... args) {
  const auto array = amulet::Array<T>::create(static_cast<int>(size), args...);
  co_await array.ready();
  co_return array;
}

}  // namespace bench
