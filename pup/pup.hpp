// Turns values into bytes and back. Types with a Boost serialize also need amulet/pup/boost.hpp.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "amulet/pup/access.hpp"
#include "amulet/pup/archive.hpp"
#include "amulet/pup/error.hpp"
#include "amulet/pup/traits.hpp"
#include "amulet/pup/type_name.hpp"

namespace amulet {

/// The number of bytes that `pack(value)` returns.
template <class T>
std::size_t packed_size(const T& value) {
  detail::Sizer sizer;
  sizer | value;
  return sizer.size();
}

/// Throws an Error if a pup packs more or less than it sized.
template <class T>
std::vector<std::byte> pack(const T& value) {
  std::vector<std::byte> bytes(amulet::packed_size(value));
  detail::Packer packer(bytes.data(), bytes.size());
  packer | value;
  packer.expect_end();
  return bytes;
}

/// Throws an Error if `bytes` are too few, too many, or could not have come from a T.
template <class T>
T unpack(std::span<const std::byte> bytes) {
  T value = Access::make<T>();
  detail::Unpacker unpacker(bytes);
  unpacker | value;
  unpacker.expect_end();
  return value;
}

/// What `value` would be after a migration. Compare the two to test a pup.
template <class T>
T round_trip(const T& value) {
  return amulet::unpack<T>(amulet::pack(value));
}

}  // namespace amulet
