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
  if (this->spec.kind == CollectionKind::chares) young_ = std::make_unique<YoungActors>();
  Shortcut& shortcut = pe.scheduler.shortcuts.slot_of(id);
  if (shortcut.collection != 0) return;
  shortcut.young = young_.get();
  const Placement& placement = *this->locations->placement;
  const bool is_identity = placement.is_identity || this->spec.kind == CollectionKind::group;
  shortcut.collection = id;
  shortcut.scale = is_identity ? std::uint64_t{1} << 63 : placement.scale - placement.scale / 2;
  const Shortcut* partner = this->locations->members.front()->own_shortcut();
  shortcut.scale = partner != nullptr ? partner->scale : 0;
}

Collection::~Collection() {
  std::erase(locations->members, this);
  if (Shortcut* shortcut = own_shortcut()) *shortcut = {};
}

Shortcut* Collection::own_shortcut() const {
  Shortcut& shortcut = pe.scheduler.shortcuts.slot_of(id);
  return shortcut.collection == id ? &shortcut : nullptr;
}

void Collection::close_sending_shortcut() const {
  if (Shortcut* shortcut = own_shortcut()) shortcut->scale = 0;
}

void Collection::expect(std::span<const std::uint64_t> keys) {
  constexpr std::uint64_t kSparsest = 4;
  if (keys.empty()) return;
  residents_.reserve(keys.size());
  slab_ = Slab(keys.size(), type.size, type.alignment);
  const std::uint64_t span = keys.back() - keys.front() + 1;
  if (span > kSparsest * keys.size()) return others_.reserve(keys.size());
  window_start_ = keys.front();
  window_.resize(span);
  if (Shortcut* shortcut = own_shortcut()) {
    *shortcut = {id, shortcut->scale, window_.data(), window_start_, span};
  }
}

[[gnu::noinline]] Object* Collection::find_outside_window(std::uint64_t number) const {
  if (Actor* young = young_ ? young_->find(number) : nullptr) return static_cast<Object*>(young);
  const auto found = others_.find(Key(number));
  return found == others_.end() ? nullptr : found->second;
}

[[gnu::noinline]] Object* Collection::find_outside_window(const Key& key) const {
  const auto found = others_.find(key);
  return found == others_.end() ? nullptr : found->second;
}

Actor** Collection::window_slot(const Key& key) {
  const std::uint64_t offset = key.number() - window_start_;
  return key.is_number() && offset < window_.size() ? &window_[offset] : nullptr;
}

[[gnu::noinline]] void Collection::keep_with_others(Object& object) {
  others_.emplace(object.key, &object);
}

[[gnu::noinline]] void Collection::take_from_others(const Key& key) { others_.erase(key); }

void Collection::adopt(Object& object) {
  object.owner = this;
  object.slot = residents_.size();
  residents_.push_back(&object);
  if (Actor** slot = window_slot(object.key)) {
    *slot = &object;
  } else if (young_) {
    const std::uint64_t number = object.key.number();
    Actor* older = std::exchange(young_->slot_of(number), {number, &object}).actor;
    if (older != nullptr) keep_with_others(static_cast<Object&>(*older));
  } else {
    keep_with_others(object);
  }
  if (membership) membership->joined(object.position);
}

void Collection::forget(Object& object) {
  residents_.back()->slot = object.slot;
  residents_[object.slot] = residents_.back();
  residents_.pop_back();
  if (Actor** slot = window_slot(object.key)) {
    *slot = nullptr;
  } else if (young_ && young_->slot_of(object.key.number()).actor == &object) {
    young_->slot_of(object.key.number()).actor = nullptr;
  } else {
    take_from_others(object.key);
  }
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
    return fmt::format("{}#{}", class_entry.name(), key.number());
  }
  return fmt::format("{}[{}]", class_entry.name(), type.describe_key(key, shape));
}

}  // namespace amulet::detail
