// Carries out objects' wishes to move or to end.
#pragma once

#include "amulet/runtime/objects/collection.hpp"
#include "amulet/runtime/scheduler/observer.hpp"

namespace amulet::detail {

/// Destroys the objects here with this key that wish it, and moves the rest if one wishes that,
/// as far as nothing pins them. No method may be running.
void grant_wishes_at(Locations& locations, const Key& key);

/// Whether the runtime may move `object` unasked, with whatever is bound to it.
bool may_move(const Object& object);

/// Everything that an object carries, but for its key.
void pack_object(Sizer& sizer, Object& object);
void pack_object(Packer& packer, Object& object);
Object& unpack_object(Unpacker& unpacker, Collection& collection, const Key& key);

/// +chaos: now and then, an element that has just run is sent somewhere else.
class ForcedMigrations final : public Service, Observer {
 public:
  explicit ForcedMigrations(Pe& pe) : pe_(pe) { pe.scheduler.observe(*this); }

 private:
  void ended(const Context& context) override;

  Pe& pe_;
};

}  // namespace amulet::detail
