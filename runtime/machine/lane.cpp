// Writes a record of many cache lines without waiting for the ring's reader to give up each.
#include "amulet/runtime/machine/lane.hpp"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace amulet::detail {

void copy_into_ring(std::byte* out, Bytes bytes) {
  if (bytes.size() < kLongCopy) {
    std::memcpy(out, bytes.data(), bytes.size());
    // The next record is likely as long, and a commit fetches only one line ahead.
    const std::size_t ahead = std::min(bytes.size(), kLongestPrefetch) + kPrefetchBytes;
    for (std::size_t at = 2 * kCacheLine; at < ahead; at += kCacheLine) {
      prefetch_for_writing(out + bytes.size() + at);
    }
    return;
  }
#ifdef __x86_64__
  const std::size_t lead =
      std::min(bytes.size(), -reinterpret_cast<std::uintptr_t>(out) % kCacheLine);
  std::memcpy(out, bytes.data(), lead);
  out += lead;
  bytes = bytes.subspan(lead);
  for (; bytes.size() >= kCacheLine; out += kCacheLine, bytes = bytes.subspan(kCacheLine)) {
    for (std::size_t at = 0; at < kCacheLine; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(out + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes.data() + at)));
    }
  }
  _mm_sfence();  // A release does not order such stores.
#endif
  std::memcpy(out, bytes.data(), bytes.size());
}

}  // namespace amulet::detail
