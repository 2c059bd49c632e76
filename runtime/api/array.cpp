// Checks the options of an array's creation, and of inserts.
#include "amulet/runtime/api/array.hpp"

#include "amulet/runtime/objects/insertion.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

Identity create_array(const Handler& class_entry, const Shape& shape, const Choices& choices,
                      const Handler* constructor, const Body& arguments) {
  const int placements = (choices.map.kind != MapKind::automatic ? 1 : 0) + (choices.pe ? 1 : 0) +
                         (choices.partner ? 1 : 0);
  if (placements > 1) throw Error("an array takes only one of Map, OnPe and BoundTo");
  CollectionSpec spec{.class_key = class_entry.key, .shape = shape, .map = choices.map};
  if (choices.pe) {
    check_pe(*choices.pe, "OnPe");
    spec.map = {.kind = MapKind::one_pe, .pe = *choices.pe};
  }
  if (choices.partner) {
    if (choices.partner->id == 0) throw Error("BoundTo was given an empty proxy");
    if (constructor != nullptr && shape != choices.partner->shape) {
      throw Error("a bound array must have its partner's shape, or start with create_empty");
    }
    spec.bound_to = choices.partner->id;
    spec.shape = choices.partner->shape;
  }
  return {create_collection(spec, constructor, arguments, choices.priority), spec.shape};
}

Future<void> insert_into(std::uint64_t array, std::vector<Key> keys, const Choices& choices,
                         const Handler& constructor, OwnedBody arguments) {
  if (choices.pe) check_pe(*choices.pe, "OnPe");
  return insert_elements(array, std::move(keys), choices.pe.value_or(Insertion::kAnyPe),
                         choices.priority, constructor, std::move(arguments));
}

void reject_shapeless() { throw Error("only a dense array has a shape and a size"); }

void reject_sparse_gather() {
  throw Error(
      "gather needs indices to put its results in order, so gather a section of a sparse array");
}

void reject_stride() { throw Error("a section's stride must be 1 or more"); }

}  // namespace amulet::detail
