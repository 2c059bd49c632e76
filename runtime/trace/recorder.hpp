// Watches one PE and fills its Recording, in bounded memory.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "amulet/runtime/scheduler/observer.hpp"
#include "amulet/runtime/scheduler/pe.hpp"
#include "amulet/runtime/trace/recording.hpp"

namespace amulet::detail {

class Recorder final : public Service, public Tracer, Observer {
 public:
  /// It keeps the first and the last `most_events` / 2 events. With 0, it only counts.
  Recorder(Pe& pe, std::size_t most_events);

  std::size_t open_region(std::string_view name);
  void close_region(std::size_t slot);

  /// Called once, when the PE has stopped for good.
  Recording take();

 private:
  enum class State : std::uint8_t { idle, runtime, busy };

  struct OpenRegion {
    std::int64_t start = 0;
    std::uint16_t name = 0;
    bool open = false;
  };

  void began(const Context& context) override;
  void ended(const Context& context, Ticks start, Ticks time) override;
  void sending(int pe, Message& message) override;
  void received(Message& message) override;
  void method_ended(const Context& context, Ticks start, Ticks time) override;
  void opened(int pe, HandlerId method, std::size_t body_bytes) override;
  void trace(const Tracepoint& point) override;
  void close() override { pe_.port.tracer = nullptr; }

  std::int64_t now();
  void change_to(State state, std::int64_t time);
  void spread(std::int64_t Usage::* share, std::int64_t time);
  void count_first_hop(Flow& flow, HandlerId handler, std::uint64_t bytes, bool direct);
  void count_hop(Flow& flow, int pe, std::uint64_t bytes);
  void rebase(Ticks start);
  bool count_resending(int pe, Message& message, std::uint64_t bytes);
  void end_run(std::int64_t time);
  void end_region(OpenRegion& region, std::int64_t time);
  MethodTally& tally_of(HandlerId handler);
  void find_tally(HandlerId handler);
  std::uint16_t region_number(std::string_view name);
  bool tracing() const { return most_events_ != 0; }
  void log(const TraceEvent& event);
  void thin_balancings();
  void name_objects();

  Pe& pe_;
  Figures& figures_;
  const std::size_t most_events_;
  const int group_shift_;
  /// With only counts to keep, a method's start is not observed, and no clock is read for it: its
  /// times come from the scheduler's ticks, measured from a reading of the clock at `base_ticks_`.
  const bool uses_ticks_;
  const double nanoseconds_per_tick_;
  Ticks base_ticks_ = 0;
  std::int64_t base_time_ = 0;
  Recording recording_;
  State state_ = State::idle;
  std::int64_t since_ = 0;
  std::int64_t last_reading_ = 0;
  Usage* bin_ = nullptr;  ///< The timeline's last bin to have been added to.
  std::int64_t bin_end_ = 0;
  TraceEvent run_;  ///< The method that is running, or that ran last.
  std::uint64_t last_mark_;
  std::uint64_t arrived_mark_ = 0;  ///< Of a message that has yet to make a method run.
  std::size_t next_overwritten_;
  std::vector<std::uint16_t> tally_slots_;  ///< By handler; 1 is the first tally.
  HandlerId last_handler_ = record::kTaken;
  MethodTally* last_tally_ = nullptr;
  std::vector<std::uint8_t> sent_to_;
  std::deque<std::string> region_names_;
  boost::unordered_flat_map<std::string_view, std::uint16_t> region_numbers_;
  std::vector<OpenRegion> open_regions_;
  std::vector<std::size_t> free_regions_;
};

}  // namespace amulet::detail
