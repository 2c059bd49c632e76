// The storage behind long keys and shapes.
#include "amulet/runtime/messages/key.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "amulet/runtime/machine/small_pool.hpp"
#include "amulet/runtime/messages/handlers.hpp"

namespace amulet::detail {
namespace {

/// Followed by the bytes.
struct LongKey {
  std::uint64_t size;
  std::uint64_t hash;
};

LongKey* long_key(std::uint64_t bits) {
  return reinterpret_cast<LongKey*>(bits - 1);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

Key::Key(Bytes packed) {
  void* block = allocate_small(sizeof(LongKey) + packed.size());
  auto* stored = ::new (block) LongKey{packed.size(), hash_bytes(packed)};
  std::ranges::copy(packed, reinterpret_cast<std::byte*>(stored + 1));
  bits_ = reinterpret_cast<std::uintptr_t>(stored) + 1;
}

Bytes Key::bytes() const {
  return {reinterpret_cast<const std::byte*>(long_key(bits_) + 1), long_key(bits_)->size};
}

void Key::carry_bytes(Sizer& sizer) const {
  sizer.raw(bytes().data(), sizer.length(bytes().size(), 1));
}

void Key::carry_bytes(Packer& packer) const {
  packer.raw(bytes().data(), packer.length(bytes().size(), 1));
}

void Key::carry_bytes(Unpacker& unpacker) {
  const std::size_t size = unpacker.length(0, 1);
  *this = Key(Bytes(unpacker.borrow(size), size));
}

std::uint64_t Key::hash() const { return long_key(bits_)->hash; }

[[gnu::noinline]] std::uint64_t Key::copy_bytes(std::uint64_t bits) {
  const LongKey* stored = long_key(bits);
  return Key(Bytes{reinterpret_cast<const std::byte*>(stored + 1), stored->size}).release();
}

[[gnu::noinline]] void Key::free_bytes(std::uint64_t bits) noexcept {
  free_small(long_key(bits), sizeof(LongKey) + long_key(bits)->size);
}

std::strong_ordering Key::compare_bytes(const Key& a, const Key& b) {
  const Bytes left = a.bytes();
  const Bytes right = b.bytes();
  return std::lexicographical_compare_three_way(left.begin(), left.end(), right.begin(),
                                                right.end());
}

Shape::Shape(std::span<const int> extents) {
  constexpr std::uint64_t kMostElements = std::uint64_t{1} << 62;
  std::uint64_t count = 1;
  for (const int extent : extents) {
    if (extent < 0 || (extent > 0 && count > kMostElements / extent)) {
      throw Error(fmt::format("an array cannot have the shape {}: {}", fmt::join(extents, " x "),
                              extent < 0 ? "an extent is negative" : "it has over 2^62 elements"));
    }
    count *= extent;
  }
  static std::mutex mutex;
  static std::map<std::vector<int>, Stored> known;
  const std::vector<int> list(extents.begin(), extents.end());
  const std::lock_guard lock(mutex);
  stored_ = &known.try_emplace(list, Stored{list, count}).first->second;
}

}  // namespace amulet::detail
