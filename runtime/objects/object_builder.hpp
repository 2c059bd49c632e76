// Gives each new object its memory and its identity, before its constructor starts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "amulet/runtime/objects/object.hpp"

namespace amulet::detail {

class Collection;
struct ObjectClass;

class ObjectBuilder {
 public:
  /// For one object, or for many of a dense array. With a `constructor`, each is run as a method.
  ObjectBuilder(Collection& collection, const Key& key, const CollectivePosition& position,
                const Handler* constructor);
  ObjectBuilder(Collection& collection, std::span<const std::uint64_t> keys,
                const Handler* constructor);
  ~ObjectBuilder();
  ObjectBuilder(const ObjectBuilder&) = delete;
  ObjectBuilder& operator=(const ObjectBuilder&) = delete;

  /// Runs the constructor for each. An exception from it comes out as an Error that names the
  /// object, which has then resigned from its collectives.
  void construct_all(const Body& arguments);

  /// Makes objects of this class, which is or derives from the collection's. Call it before `next`.
  void set_class(const Handler& class_entry);
  const ObjectClass& type() const { return *type_; }

  std::size_t size() const { return size_; }
  /// How many have been made, or have failed.
  std::size_t started() const { return started_; }
  /// Takes the last object as made, and returns memory for the next, or null after the last.
  void* next();

  bool holds(const void* address) const;
  /// Called by the object's base class.
  void claim(Object& object);
  Object* constructed() const { return constructed_; }

  /// Those that were constructed before `claim`, newest first.
  Attachment* early_attachments = nullptr;
  std::uint32_t generation = 0;  ///< Of their Lineage.

 private:
  /// Throws an Error for the exception that is being handled.
  [[noreturn]] void give_up();
  Key key_of_present() const { return key_ != nullptr ? *key_ : Key(keys_[started_ - 1]); }

  Collection& collection_;
  const ObjectClass* type_;
  const Handler* own_class_ = nullptr;
  const Handler* constructor_;
  const Key* key_ = nullptr;
  std::span<const std::uint64_t> keys_;
  CollectivePosition position_;
  std::size_t size_;
  std::size_t started_ = 0;
  std::byte* memory_ = nullptr;
  Object* constructed_ = nullptr;
};

}  // namespace amulet::detail
