// A series of echoes, small and large in turn. They pass the messages that wait in the port.
#include "amulet/comlib/internal/probe.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "amulet/runtime/scheduler/post.hpp"

namespace amulet::detail {
namespace {

constexpr int kCallsInSeries = 10;
constexpr std::size_t kLargeCall = std::size_t{256} << 10;

void probe_echoed(Pe& pe, const Message& /*message*/) {
  if (!pe.scheduler.halted()) pe.service<Probe>().echoed();
}

void probe_called(Pe& pe, const Message& message) {
  if (!pe.scheduler.halted()) post_at_once<&probe_echoed>(pe, message.from);
}

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

std::optional<comlib::Costs> Probe::ask() {
  if (++questions_ >= next_series_ && calls_left_ == 0 && pe_.num_pes > 1) {
    next_series_ = 4 * questions_;
    calls_left_ = kCallsInSeries;
    call();
  }
  return costs_;
}

void Probe::call() {
  static const auto filler = [] {
    alignas(64) static std::array<std::byte, kLargeCall> zeros{};
    static Blob owner{.release = [](Blob* /*never*/) noexcept {}};
    return Body{zeros, &owner};
  }();
  const bool large = calls_left_ % 2 == 1;
  called_at_ = pe_.transport.now();
  pe_.port.send_at_once((pe_.rank + (pe_.num_pes / 2)) % pe_.num_pes,
                        {.handler = handler_of<Raw<&probe_called>>.id,
                         .control = true,
                         .body = large ? filler : Body{}});
  if (!large) best_send_ = std::min(best_send_, pe_.transport.now() - called_at_);
}

void Probe::echoed() {
  Duration& best = calls_left_ % 2 == 1 ? best_large_ : best_small_;
  best = std::min(best, pe_.transport.now() - called_at_);
  if (--calls_left_ != 0) return call();
  costs_ = {.overhead = in_seconds(best_send_),
            .latency = std::max(in_seconds((best_small_ / 2) - best_send_), 0.0),
            .per_byte = std::max(in_seconds(best_large_ - best_small_), 0.0) / kLargeCall};
}

}  // namespace amulet::detail
