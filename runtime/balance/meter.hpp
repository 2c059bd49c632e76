// Measures how long the objects on one PE run, and whom its elements send to.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "amulet/runtime/balance/balance.hpp"
#include "amulet/runtime/balance/plan.hpp"
#include "amulet/runtime/objects/object.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// What some PEs would find in a survey now, in a few numbers.
struct LoadSample {
  double load = 0;
  double speed = 0;
  double longest = 0;      ///< The time of the slowest PE.
  double measured = 0;     ///< The load, if nobody had called `set_load`.
  double longest_run = 0;  ///< Of one method, in seconds.
  std::uint64_t most_elements = 0;
  std::uint64_t most_migrated_bytes = 0;  ///< From one PE, since the last balancing began.

  void merge(const LoadSample& other);
};

class Meter final : Observer {
 public:
  /// `on_due` is called as a method ends, the first time that one does after `due`.
  Meter(Pe& pe, Measuring what, std::function<void()> on_due);

  /// Lists the loads here, and starts a new period. With `patient`, a live frame does not pin.
  PeLoad survey(bool patient, bool with_talks);
  /// Adds up the loads, and then keeps that part of what has been measured.
  LoadSample sample(double kept);
  /// An object of the site that had this slot in the last survey, if it is still here.
  Object* surveyed(std::uint64_t slot) const;
  double surveyed_load(std::uint64_t slot) const { return surveyed_[slot].load; }

  void set_speed(double speed);

  Duration due = Duration::max();

 private:
  struct Surveyed {
    std::uint64_t collection;
    Key key;
    double load;
  };
  struct Volume {
    double messages = 0;
    double bytes = 0;
  };

  void ended(const Context& context, Ticks start, Ticks time) override;
  void method_ended(const Context& context, Ticks start, Ticks time) override;
  void helped(const Context& context, Ticks time) override { ended(context, 0, time); }
  void addressed(std::uint64_t collection, std::span<const Key> keys, std::size_t bytes) override;

  void measure_first_run(const Context& context, Ticks time);
  void look_at_clock();
  std::optional<SiteLoad> survey_site(Object& object, bool patient);

  Pe& pe_;
  std::function<void()> on_due_;
  const double seconds_per_tick_;
  double speed_ = 1;
  double load_per_tick_ = seconds_per_tick_;
  Ticks until_clock_ = 0;  ///< How much more running time may pass before it looks at `due`.
  Ticks longest_run_ = 0;  ///< Since the last survey, if any was long enough to look at the clock.
  std::uint64_t migrated_before_ = 0;
  double background_ = 0;
  boost::unordered_flat_map<std::pair<std::uint64_t, std::uint64_t>, Volume> talks_;
  std::vector<Surveyed> surveyed_;
};

}  // namespace amulet::detail
