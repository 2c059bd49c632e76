// Measures the network by timing echoes from a distant PE.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "amulet/comlib/strategy.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// The unit of Costs.
constexpr double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

/// Other traffic can only slow an echo, so the best times count, and it measures again each time
/// that the number of questions has grown fourfold, if that takes little of the time.
class Probe final : public Service {
 public:
  explicit Probe(Pe& pe) : pe_(pe) {}

  std::optional<comlib::Costs> ask();
  /// The last result, without starting anything.
  const std::optional<comlib::Costs>& known() const { return costs_; }
  void echoed();

 private:
  void call();

  Pe& pe_;
  std::uint64_t questions_ = 0;
  std::uint64_t next_series_ = 1;
  int calls_left_ = 0;
  Duration series_began_{};
  Duration rest_until_{};
  Duration called_at_{};
  Duration best_send_ = Duration::max();
  Duration best_small_ = Duration::max();
  Duration best_large_ = Duration::max();
  std::optional<comlib::Costs> costs_;
};

}  // namespace amulet::detail
