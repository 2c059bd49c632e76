// A scheduler's outgoing side: sends, when bundles leave, and when throttled producers go on.
#include <algorithm>
#include <utility>

#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {
namespace {

constexpr std::uint64_t kSmallBacklog = std::uint64_t{32} << 10;
constexpr std::uint64_t kLargeBacklog = std::uint64_t{1} << 20;
constexpr Duration kOldestBundle = std::chrono::microseconds(200);

}  // namespace

void Scheduler::send(int pe, const Message& message) {
  const auto transmit = [&](const Message& outgoing) {
    Lane& lane = port_.lane_to(pe);
    const bool fits = Port::goes_inline(lane, outgoing);
    if (pe == pe_.rank && (!fits || outgoing.priority != 0)) {
      Message own = outgoing;
      own.from = pe;
      enqueue(own);
    } else if (fits) {
      port_.send_inline(lane, outgoing);
    } else {
      port_.send_apart(pe, outgoing);
    }
    if (!outgoing.control) ++traffic.sent;
    if (eager_sends_ > 0 && port_.has_open_bundles()) {
      const Duration before = pe_.transport.now();
      port_.flush();
      pacer_.excuse(pe_.transport.now() - before);
      --eager_sends_;
      review_flags();
    }
  };
  if (message_observers_.empty()) return transmit(message);
  Message marked = message;
  for (Observer* observer : message_observers_) observer->sending(pe, marked);
  transmit(marked);
}

Opening Scheduler::open_observed(Lane& lane, Message front, std::size_t size) {
  const std::size_t longest_front = record::body_offset(front) + record::kExtensionBytes;
  if (message_observers_.empty() || eager_sends_ > 0 || front.priority != 0 ||
      longest_front + size > lane.largest) {
    return {};
  }
  std::byte* out = port_.reserve(lane, longest_front + size);
  front.body.bytes = {out, size};
  for (Observer* observer : message_observers_) observer->sending(lane.peer, front);
  ++traffic.sent;
  return {out + record::body_offset(front), &lane, record::write_front(out, front, size)};
}

void Scheduler::forbid_sending_shortcuts() {
  shortcuts_forbidden_ = true;
  review_flags();
}

Room open_shortcut(std::uint64_t collection, std::uint64_t index, std::size_t size) noexcept {
  __extension__ using Wide = unsigned __int128;
  Pe* pe = current_pe;
  if (pe == nullptr || pe->scheduler.sending_shortcuts_closed_) return {};
  const Shortcut* shortcut = pe->scheduler.shortcuts.for_sending(collection);
  if (shortcut == nullptr) return {};
  Lane* lane = &pe->port.local().lane;
  if (shortcut->scale != 0) [[likely]] {
    const auto to = static_cast<int>((Wide{2 * index} * shortcut->scale) >> 64);
    lane = &pe->port.recent_lane(to);
    if (lane->peer != to) return {};
  } else if (shortcut->find(index) == nullptr) {
    return {};
  }
  if (!lane->fits(size)) return {};
  std::byte* cursor = lane->cursor;
  ++pe->scheduler.traffic.sent;
  std::memcpy(cursor + sizeof(std::uint64_t), &collection, sizeof collection);
  return {lane, cursor};
}

void Scheduler::flush_if_due() {
  if (!pacing_ && !pe_.process.simulated) {
    pacing_ = true;
    review_flags();
  }
  const bool more_to_do = !port_.local().empty() || !queue_.empty() || !throttled_.empty();
  if (more_to_do && !pe_.process.simulated && !halted_) {
    const Duration now = pe_.transport.now();
    if (!bundles_opened_) bundles_opened_ = now;
    if (now - *bundles_opened_ < kOldestBundle) return;
  }
  bundles_opened_.reset();
  port_.flush();
}

void Scheduler::push_back_on(int origin) {
  if (port_.backlog() <= kLargeBacklog || origin == pe_.rank) return;
  if (std::ranges::find(pushed_back_on_, origin) != pushed_back_on_.end()) return;
  pushed_back_on_.push_back(origin);
  post_at_once<&pushed_back>(pe_, origin, 1);
}

void Scheduler::pushed_back(Pe& pe, const Message& /*message*/, int change) {
  pe.scheduler.pushes_back_ += change;
}

bool Scheduler::relent() {
  if (port_.backlog() > kLargeBacklog / 4) return false;
  for (const int origin : std::exchange(pushed_back_on_, {})) {
    post_at_once<&pushed_back>(pe_, origin, -1);
  }
  return true;
}

bool Scheduler::release_throttled() {
  if (port_.backlog() > kSmallBacklog || pushes_back_ > 0) return false;
  port_.pressed = false;
  for (Activity* activity : throttled_) activity->wake();
  throttled_.clear();
  return true;
}

}  // namespace amulet::detail
