// One PE's part of an array, a group, or the lone chares of one class: the objects that are here.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "amulet/runtime/objects/collection_spec.hpp"
#include "amulet/runtime/objects/locations.hpp"
#include "amulet/runtime/objects/object_class.hpp"
#include "amulet/runtime/objects/slab.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

class Collections;
class Collectives;

/// How the collectives layer follows who is here.
class Membership {
 public:
  virtual ~Membership() = default;

  virtual void joined(const CollectivePosition& position) = 0;
  virtual void left(const CollectivePosition& position) = 0;
  /// One that is not here will take part in no more rounds. `anchor` is its own, if it had one.
  virtual void resigned(const CollectivePosition& position, const Lineage& lineage,
                        const Anchor& anchor) = 0;
  /// Runs the broadcasts that the resident with this key has yet to see.
  virtual void catch_up(const Key& key) = 0;

  virtual void prepare_report() = 0;
  virtual void report(std::vector<std::string>& lines) = 0;
};

class Collection : public Identity {
 public:
  Collection(Collections& all, Pe& pe, CollectionSpec spec, std::shared_ptr<Locations> locations);
  ~Collection();

  Object* find(const Key& key) const {
    return static_cast<Object*>(by_key_.find(key.code(), key.bytes()));
  }

  /// What stands for `id` in a message's header, or 0.
  std::uint32_t alias() const { return by_key_.alias; }

  /// Departures reorder it.
  const std::vector<Object*>& residents() const { return residents_; }
  /// Prepares for the residents with these sorted keys. There must be none yet.
  void expect(std::span<const std::uint64_t> keys);

  [[gnu::always_inline]] void adopt(Object& object) {
    object.owner = this;
    object.set_slot(residents_.size());
    residents_.push_back(&object);
    by_key_.add(object);
    if (membership) membership->joined(object.position);
  }
  /// Called as an object is destroyed, whether to migrate or for good.
  void forget(Object& object);
  /// The object with this key is gone for good, or its constructor failed.
  void write_off(const Key& key, const CollectivePosition& position, const Lineage& lineage,
                 const Anchor& anchor = {});
  void destroy(Object& object);
  /// Destroys the copy that stays behind when an object migrates, or when the job ends.
  void discard(Object& object);

  void* allocate_object(const ObjectClass& of);
  void free_object(void* memory, const ObjectClass& of);

  /// "Tile[3,5]".
  std::string name_of(const Key& key) const;

  const std::shared_ptr<Locations> locations;
  Collections& all;
  Pe& pe;
  const CollectionSpec spec;
  const Handler& class_entry;  ///< An element may be of a derived class: see `class_of`.
  const ObjectClass& type;
  std::unique_ptr<Membership> membership;  ///< Null for lone chares.
  Collectives* collectives = nullptr;      ///< The same object, for the layer that knows its type.
  bool closed = false;  ///< It has been destroyed, and will have no more objects.

 private:
  void forget_extras(Object& object, bool for_good);
  void destroy_with_extras(Object& object);

  Residents by_key_;
  std::vector<Object*> residents_;
  Slab slab_;
  const Object* discarded_ = nullptr;
};

inline Collection& collection_of(const Object& object) {
  return static_cast<Collection&>(object.identity());
}

inline const Handler& class_entry_of(const Object& object) {
  const bool has_own = object.rare != nullptr && object.rare->own_class != nullptr;
  return has_own ? *object.rare->own_class : collection_of(object).class_entry;
}

inline const ObjectClass& class_of(const Object& object) {
  return class_entry_of(object).as<ObjectClass>();
}

/// As `collection_of`, for one of the object's own functions. Throws unless the caller is on the
/// object's PE.
inline Collection& callers_collection_of(const Object& object, const char* function) {
  Collection& collection = collection_of(object);
  if (&collection.pe != current_pe) [[unlikely]] {
    reject_other_pe(collection.pe, function);
  }
  return collection;
}

}  // namespace amulet::detail
