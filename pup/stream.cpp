// The buffering behind streaming archives.
#include "amulet/pup/stream.hpp"

#include <algorithm>

namespace amulet::detail {
namespace {

/// From this length on, a run of bytes bypasses the buffer.
constexpr std::size_t long_run = stream_buffer_size / 2;

}  // namespace

std::span<std::byte> Sink::spill(const std::byte* at, const void* data, std::size_t size) {
  const std::span<const std::byte> held(buffer_.data(), at);
  const std::span run(static_cast<const std::byte*>(data), size);
  if (!held.empty()) write(held);
  written_ += held.size();
  if (size < long_run) {
    std::ranges::copy(run, buffer_.begin());
    return std::span(buffer_).subspan(size);
  }
  write(run);
  written_ += size;
  return buffer_;
}

Source::Window Source::widen(Window window, std::size_t size) {
  const std::size_t kept = window.size();
  const std::size_t more = std::min(unread_, std::max(size, stream_buffer_size) - kept);
  buffer_.erase(buffer_.begin(), buffer_.end() - static_cast<std::ptrdiff_t>(kept));
  buffer_.resize(kept + more);
  read(std::span(buffer_).subspan(kept));
  unread_ -= more;
  return buffer_;
}

Source::Window Source::drain(Window window, void* data, std::size_t size) {
  auto* const start = static_cast<std::byte*>(data);
  const std::span rest(std::ranges::copy(window, start).out, start + size);
  if (rest.size() >= long_run) {
    read(rest);
    unread_ -= rest.size();
    return {};
  }
  window = widen({}, rest.size());
  std::ranges::copy(window.first(rest.size()), rest.begin());
  return window.subspan(rest.size());
}

}  // namespace amulet::detail
