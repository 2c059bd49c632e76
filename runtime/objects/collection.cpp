// Keeps a collection's residents.
#include "amulet/runtime/objects/collection.hpp"

#include <fmt/core.h>

#include <new>

#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {

Collection::Collection(Collections& all, Pe& pe, CollectionSpec spec,
                       std::shared_ptr<Locations> locations)
    : Identity{spec.id, spec.shape},
      locations(std::move(locations)),
      all(all),
      pe(pe),
      spec(std::move(spec)),
      class_entry(handler_with_key(this->spec.class_key)),
      type(class_entry.as<ObjectClass>()) {
  this->locations->members.push_back(this);
  by_key_.alias = alias_of(id, pe.num_pes);
  pe.scheduler.residents.add(by_key_);
}

Collection::~Collection() {
  std::erase(locations->members, this);
  pe.scheduler.residents.remove(by_key_);
}

void Collection::expect(std::span<const std::uint64_t> keys) {
  if (keys.empty()) return;
  residents_.reserve(keys.size());
  slab_ = Slab(keys.size(), type.size, type.alignment);
  by_key_.expect(keys);
}

void Collection::forget(Object& object) {
  residents_.back()->set_slot(object.slot());
  residents_[object.slot()] = residents_.back();
  residents_.pop_back();
  by_key_.remove(object);
  if (pe.scheduler.halted()) return;
  if (membership) membership->left(object.position);
  if (&object != discarded_) write_off(object.key, object.position);
}

void Collection::write_off(const Key& key, const CollectivePosition& position) {
  if (membership) membership->resigned(position);
  locations->vacate(key);
}

void Collection::destroy(Object& object) {
  if (object.rare == nullptr || object.rare->on_destroyed.empty()) {
    return free_object(type.destroy(object));
  }
  const std::vector<std::function<void()>> listeners = std::move(object.rare->on_destroyed);
  free_object(type.destroy(object));
  for (const auto& listener : listeners) listener();
}

void Collection::discard(Object& object) {
  discarded_ = &object;
  free_object(type.destroy(object));
  discarded_ = nullptr;
}

void* Collection::allocate_object() {
  if (void* place = slab_.take()) return place;
  if (type.alignment <= SmallPool::kStep) return allocate_small(type.size);
  return ::operator new(type.size, std::align_val_t{type.alignment});
}

void Collection::free_object(void* memory) {
  if (slab_.give_back(memory)) return;
  if (type.alignment <= SmallPool::kStep) return free_small(memory, type.size);
  ::operator delete(memory, std::align_val_t{type.alignment});
}

std::string Collection::name_of(const Key& key) const {
  if (spec.kind == CollectionKind::chares) {
    return fmt::format("{}#{}", class_entry.name(), key.number() - all.first_chare);
  }
  return fmt::format("{}[{}]", class_entry.name(), type.describe_key(key, shape));
}

}  // namespace amulet::detail
