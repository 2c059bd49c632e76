// Lone chares, which wait as seeds until a PE has nothing else to do.
#pragma once

#include <array>
#include <optional>

#include "amulet/runtime/objects/collection_spec.hpp"
#include "amulet/runtime/objects/delivery.hpp"

namespace amulet::detail {

/// A new chare, but for its arguments.
struct SeedCreation {
  /// Arguments up to this size are kept in the seed itself.
  static constexpr std::size_t kSmall = 56;

  const Handler& class_entry;
  const Handler& constructor;
  int priority;
  std::optional<int> pe;  ///< Without one, it is constructed on whichever PE gets to it.
};

/// Returns its number. For small arguments, it also admits the operation.
std::uint64_t create_seed(const SeedCreation& creation, const Body& arguments);

template <class... Staged>
[[gnu::always_inline]] inline Address spawn_chare(const SeedCreation& creation,
                                                  Staged&&... staged) {
  const std::size_t size = body_size(staged...);
  const auto address = [&](std::uint64_t number) {
    return Address{creation.class_entry.key | kChareBit, Key(number), {}};
  };
  if (size > SeedCreation::kSmall) {
    admit_operation();  // Before an argument is moved from.
    return address(create_seed(creation, pack_body(staged...).view()));
  }
  alignas(kBodyAlignment) std::array<std::byte, SeedCreation::kSmall> packed;
  write_body(nullptr, packed.data(), size, staged...);
  return address(create_seed(creation, {{packed.data(), size}}));
}

}  // namespace amulet::detail
