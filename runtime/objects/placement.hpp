// Maps: pure functions from an index to its home PE.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "amulet/runtime/messages/handlers.hpp"
#include "amulet/runtime/messages/sender.hpp"
#include "amulet/runtime/objects/index_codec.hpp"

namespace amulet {

namespace detail {
enum class MapKind : std::uint8_t { automatic, block, round_robin, hash, curve, one_pe, user };
}

/// The built-in maps, for `with(Map{...})`.
namespace map {
/// Equal shares, each a compact block of the shape. The default for a dense array.
inline constexpr auto block = detail::MapKind::block;
/// Deals the indices out in row-major order.
inline constexpr auto round_robin = detail::MapKind::round_robin;
/// Scatters indices of any type. The default for a sparse array.
inline constexpr auto hash = detail::MapKind::hash;
/// Equal stretches of a space-filling (Z-order) curve.
inline constexpr auto curve = detail::MapKind::curve;
}  // namespace map

namespace detail {

/// A map as it travels.
struct MapSpec {
  MapKind kind = MapKind::automatic;
  int pe = 0;                      ///< For `one_pe`.
  std::uint64_t user_key = 0;      ///< Of the UserMap handler.
  std::vector<std::byte> value{};  ///< The user's map, packed.
};

class Placement {
 public:
  virtual ~Placement() = default;

  virtual int home_of(const Key& key) const = 0;
  /// The keys of a dense shape of `count` elements whose home is `pe`.
  virtual std::vector<std::uint64_t> share_of(int pe, std::uint64_t count) const;

  HomeFormula formula;
};

/// Throws if the map cannot place such an array.
std::unique_ptr<Placement> make_placement(const MapSpec& map, const Shape& shape, int num_pes);
/// Key k lives on PE `k * stride`, modulo the PE count.
std::unique_ptr<Placement> make_strided_placement(int stride, int num_pes);

using MakeUserPlacement = std::unique_ptr<Placement> (*)(const MapSpec&, const Shape&, int num_pes);

[[noreturn]] void reject_home(const std::type_info& map, const std::string& index, int home);

template <class M, class I>
class UserMap final : public Placement {
 public:
  UserMap(M map, Shape shape, int num_pes) : map_(std::move(map)), shape_(shape), pes_(num_pes) {}

  int home_of(const Key& key) const override {
    const I index = index_of<I>(key, shape_);
    const int home = map_(index, pes_);
    if (home < 0 || home >= pes_) reject_home(typeid(M), describe_index(index), home);
    return home;
  }

  static std::unique_ptr<Placement> make(const MapSpec& spec, const Shape& shape, int num_pes) {
    return std::make_unique<UserMap>(unpack<M>(spec.value), shape, num_pes);
  }

  using Label = M;
  static constexpr HandlerKind kind = HandlerKind::map;
  static constexpr MakeUserPlacement table = &make;

 private:
  M map_;
  Shape shape_;
  int pes_;
};

}  // namespace detail
}  // namespace amulet
