// Remembers the objects met within one outermost `p | x`, so that shared ones stay shared.
#pragma once

#include <cstdint>
#include <memory>
#include <typeinfo>
#include <utility>

namespace amulet::detail {

/// Made on first need, so that values without shared pointers or Boost types pay nothing.
struct Sharing;

/// Something that lives as long as a Sharing.
struct Kept {
  virtual ~Kept() = default;
};

template <class T>
struct KeptValue final : Kept {
  explicit KeptValue(T kept) : value(std::move(kept)) {}
  T value;
};

Sharing* new_sharing();
void delete_sharing(Sharing* sharing) noexcept;

/// Numbers objects from 1 in the order they are met. Also says whether this one is new.
std::pair<std::uint64_t, bool> number_object(Sharing& sharing, const void* address,
                                             const std::type_info& type);

/// Warns if `pointer` shares its owner with an earlier pointer to something else, as each would be
/// unpacked with an object of its own.
void note_owner(Sharing& sharing, const std::shared_ptr<const void>& pointer,
                const std::type_info& type);

/// Takes ownership of `object`, which gets the next number, from 1.
void keep(Sharing& sharing, Kept* object);
std::uint64_t kept_count(const Sharing& sharing);
Kept& kept_object(Sharing& sharing, std::uint64_t number);

/// The state of Boost's archive: null until `set_boost_state`, which takes ownership.
Kept* boost_state(Sharing& sharing);
void set_boost_state(Sharing& sharing, Kept* state);

}  // namespace amulet::detail
