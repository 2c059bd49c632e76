// A series of echoes, small and large. They pass the messages that wait in the port.
#include "amulet/comlib/internal/probe.hpp"

#include <algorithm>
#include <array>

#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

constexpr int kSmallCalls = 4;
constexpr int kLargeCalls = 4;
constexpr int kCallsInSeries = (2 * kSmallCalls) + kLargeCalls;
constexpr std::size_t kLargeCall = std::size_t{256} << 10;
/// Large calls hold up the program's messages on a slow link, where two say enough.
constexpr Duration kSlowLargeCall = std::chrono::milliseconds(1);
/// After a series, the next waits this many times as long as it took.
constexpr int kRestFactor = 200;

/// The far PE may be measuring too, and an echo then waits behind its large calls. With small calls
/// both before and after the large ones, some of them are clear of that.
bool is_large_call(int calls_left) {
  return calls_left > kSmallCalls && calls_left <= kSmallCalls + kLargeCalls;
}

void probe_echoed(Pe& pe, const Message& /*message*/) {
  if (!pe.scheduler.halted()) pe.service<Probe>().echoed();
}

void probe_called(Pe& pe, const Message& message) {
  if (!pe.scheduler.halted()) post_at_once<&probe_echoed>(pe, message.from);
}

}  // namespace

std::optional<comlib::Costs> Probe::ask() {
  if (++questions_ >= next_series_ && calls_left_ == 0 && pe_.num_pes > 1 &&
      pe_.transport.now() >= rest_until_) {
    next_series_ = 4 * questions_;
    series_began_ = pe_.transport.now();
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
  const bool large = is_large_call(calls_left_);
  called_at_ = pe_.transport.now();
  pe_.port.send_at_once((pe_.rank + (pe_.num_pes / 2)) % pe_.num_pes,
                        {.handler = handler_of<Raw<&probe_called>>.id,
                         .control = true,
                         .body = large ? filler : Body{}});
  if (!large) best_send_ = std::min(best_send_, pe_.transport.now() - called_at_);
}

void Probe::echoed() {
  Duration& best = is_large_call(calls_left_) ? best_large_ : best_small_;
  best = std::min(best, pe_.transport.now() - called_at_);
  if (--calls_left_ == kSmallCalls + kLargeCalls - 2 && best_large_ > kSlowLargeCall) {
    calls_left_ = kSmallCalls;
  }
  if (calls_left_ != 0) {
    call();
  } else {
    rest_until_ = series_began_ + (kRestFactor * (pe_.transport.now() - series_began_));
  }
  if (best_large_ == Duration::max()) return;
  costs_ = {.overhead = in_seconds(best_send_),
            .latency = std::max(in_seconds((best_small_ / 2) - best_send_), 0.0),
            .per_byte = std::max(in_seconds(best_large_ - best_small_), 0.0) / kLargeCall};
}

}  // namespace amulet::detail
