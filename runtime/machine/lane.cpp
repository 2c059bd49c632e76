// Writes a long record without first taking the ring's cache lines from its reader.
#include "amulet/runtime/machine/lane.hpp"

#include <algorithm>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace amulet::detail {

void copy_past_cache(std::byte* out, Bytes bytes) {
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
