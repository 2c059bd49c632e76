// What the runtime must know of a user's class, and of each way to construct it.
#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <typeinfo>

#include "amulet/pup/pup.hpp"
#include "amulet/runtime/messages/arguments.hpp"
#include "amulet/runtime/messages/handlers.hpp"
#include "amulet/runtime/objects/index_codec.hpp"
#include "amulet/runtime/objects/object.hpp"
#include "amulet/runtime/objects/object_builder.hpp"

namespace amulet::detail {

struct ObjectClass {
  bool can_travel() const { return blank != nullptr; }

  std::size_t size = 0;
  std::size_t alignment = 0;
  const std::type_info* root_type = nullptr;  ///< The class that it gave to Element or the like.
  std::string (*describe_key)(const Key&, const Shape&) = nullptr;
  /// Returns the memory.
  void* (*destroy)(Object&) = nullptr;

  // Null without a pup.
  void (*blank)(void* where) = nullptr;
  void (*measure)(Object&, Sizer&) = nullptr;
  void (*pack)(Object&, Packer&) = nullptr;
  void (*unpack)(Object&, Unpacker&) = nullptr;

  // Null unless the class has its own.
  void (*before_migration)(Object&) = nullptr;
  void (*after_migration)(Object&) = nullptr;
  void (*after_restore)(Object&) = nullptr;
  void (*inherit)(Object&, Object& old, bool heir) = nullptr;

  bool replicated = false;    ///< Its branches are all alike, so a checkpoint keeps one.
  bool process_wide = false;  ///< Every PE of its process uses a branch, so it is restored early.
};

/// The hooks that an object inherits.
struct RestoreHook {
  /// Runs after a restart, before any message.
  void after_restore() {}
};
struct MigrationHooks {
  /// Runs on the old PE, before the object is packed.
  void before_migration() {}
  /// Runs on the new PE, before any message.
  void after_migration() {}
};

/// Marks the class of a group whose branches are all alike.
struct Replicated {};
/// Marks the class of a node group whose branch all of a process's PEs reach.
struct ProcessWide {};

/// Its name is in users' checkpoints for good, through the proxies of lone chares.
template <class T>
struct ClassEntry {
  template <bool Usable>
  static consteval bool check_hooks() {
    static_assert(Usable,
                  "amulet: before_migration, after_migration and after_restore must be public, "
                  "take nothing and return void.");
    return Usable;
  }

  static consteval ObjectClass describe() {
    ObjectClass type{.size = sizeof(T),
                     .alignment = alignof(T),
                     .root_type = &typeid(typename T::element_type),
                     .describe_key = &describe_key<typename T::index_type>,
                     .destroy = [](Object& object) -> void* {
                       T* instance = &instance_of<T>(object);
                       if constexpr (!std::is_abstract_v<T>) instance->T::~T();
                       return instance;
                     }};
    if constexpr (!std::is_abstract_v<T> && (has_own_pup<T> || only_inherits_pup<T>)) {
      if constexpr (check_puppable<T>()) {
        type.blank = [](void* where) { Access::construct<T>(where); };
        type.measure = [](Object& object, Sizer& p) { p | instance_of<T>(object); };
        type.pack = [](Object& object, Packer& p) { p | instance_of<T>(object); };
        type.unpack = [](Object& object, Unpacker& p) { p | instance_of<T>(object); };
      }
    }
    if constexpr (std::is_base_of_v<MigrationHooks, T>) {
      using Inherited = void (MigrationHooks::*)();
      if constexpr (check_hooks<requires(T& object) {
                      { object.before_migration() } -> std::same_as<void>;
                      { object.after_migration() } -> std::same_as<void>;
                    }>()) {
        if constexpr (!std::is_same_v<decltype(&T::before_migration), Inherited>) {
          type.before_migration = [](Object& object) { instance_of<T>(object).before_migration(); };
        }
        if constexpr (!std::is_same_v<decltype(&T::after_migration), Inherited>) {
          type.after_migration = [](Object& object) { instance_of<T>(object).after_migration(); };
        }
      }
    }
    if constexpr (check_hooks<requires(T& object) {
                    { object.after_restore() } -> std::same_as<void>;
                  }>()) {
      if constexpr (!std::is_same_v<decltype(&T::after_restore), void (RestoreHook::*)()>) {
        type.after_restore = [](Object& object) { instance_of<T>(object).after_restore(); };
      }
    }
    if constexpr (requires(T& object) {
                    { object.inherit(object, true) } -> std::same_as<void>;
                  }) {
      type.inherit = [](Object& object, Object& old, bool heir) {
        instance_of<T>(object).inherit(instance_of<T>(old), heir);
      };
    }
    type.replicated = std::is_base_of_v<Replicated, T>;
    type.process_wide = std::is_base_of_v<ProcessWide, T>;
    return type;
  }

  using Label = T;
  static constexpr HandlerKind kind = HandlerKind::object_class;
  static constexpr ObjectClass table = describe();
};

/// Constructs each object that the builder has room for.
using Construct = void (*)(ObjectBuilder&, const Body&);

/// The type in which a constructor's argument travels.
template <class Argument, class Plain = std::remove_cvref_t<Argument>>
struct ConstructorWireOf {
  using Type = std::conditional_t<std::is_convertible_v<Plain, const char*> ||
                                      std::is_same_v<std::remove_extent_t<Plain>, char>,
                                  std::string, Wire<Plain>>;
};
template <class Argument, class E, std::size_t Extent>
struct ConstructorWireOf<Argument, std::span<E, Extent>> {
  using Type = std::vector<std::remove_const_t<E>>;
};
template <class Argument>
using ConstructorWire = typename ConstructorWireOf<Argument>::Type;

template <class T, class... W>
struct ConstructorEntry {
  static void construct(ObjectBuilder& builder, const Body& body) {
    const auto read = [&] {
      BodyReader reader(body, builder.size() == 1);
      return read_all(reader, Types<W...>{});
    };
    if constexpr (std::is_constructible_v<T, const W&...>) {
      if (builder.size() > 1) {
        const std::tuple<W...> values = read();
        while (void* where = builder.next()) {
          std::apply([&](const W&... value) { ::new (where) T(value...); }, values);
        }
        return;
      }
    }
    while (void* where = builder.next()) {
      std::apply([&](W&&... value) { ::new (where) T(std::move(value)...); }, read());
    }
  }

  using Label = T;
  static constexpr HandlerKind kind = HandlerKind::constructor;
  static constexpr Construct table = &construct;
};

/// The same for an element of a class that derives from its array's.
template <class T, class... W>
struct DerivedConstructorEntry {
  static void construct(ObjectBuilder& builder, const Body& body) {
    builder.set_class(handler_of<ClassEntry<T>>);
    ConstructorEntry<T, W...>::construct(builder, body);
  }

  using Label = T;
  static constexpr HandlerKind kind = HandlerKind::constructor;
  static constexpr Construct table = &construct;
};

}  // namespace amulet::detail
