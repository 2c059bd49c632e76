// Packs types that have a Boost.Serialization `serialize`, through Boost's binary archives.
#pragma once

#include <boost/archive/binary_iarchive.hpp>
#include <boost/archive/binary_oarchive.hpp>
#include <boost/serialization/shared_ptr_helper.hpp>
#include <istream>
#include <memory>
#include <typeinfo>

#include "amulet/pup/pup.hpp"

/// Boost's own would give an over-aligned object behind a pointer only the default alignment.
template <class T>
  requires(alignof(T) > __STDCPP_DEFAULT_NEW_ALIGNMENT__ &&
           !requires { T::operator new(sizeof(T)); })
struct boost::archive::detail::heap_allocation<T> {
  struct Free {
    void operator()(T* memory) const { std::allocator<T>().deallocate(memory, 1); }
  };

  T* get() const { return memory.get(); }
  T* release() { return memory.release(); }

  std::unique_ptr<T, Free> memory{std::allocator<T>().allocate(1)};
};

namespace amulet::detail {

struct BoostSave {
  void (*save)(boost::archive::binary_oarchive&, const void*);
  const void* object;
  /// The object's type, if Boost remembers it by its address.
  const std::type_info* tracked_as = nullptr;
};

struct BoostLoad {
  void (*load)(boost::archive::binary_iarchive&, void*);
  void* object;
  /// For a value whose class records a version: its type, and the newest version that it knows.
  const std::type_info* versioned = nullptr;
  unsigned version = 0;
};

// All Boost values within one outermost `p | x` go through one archive, and so can share objects.
void run_boost(Sizer& p, BoostSave job);
void run_boost(Packer& p, BoostSave job);
void run_boost(Unpacker& p, BoostLoad job);

[[gnu::cold]] void warn_inherited_serialize(const std::type_info& type);

/// Keeps `object` alive, so that no other takes its address while Boost remembers it.
void keep_for_boost(boost::archive::binary_oarchive& archive, std::shared_ptr<const void> object);

template <class Object, template <class> class Shared, class Pointee>
void adopt_shared(boost::archive::binary_iarchive& archive, Shared<Pointee>& x, Object* object) {
  Shared<Object> owner;
  archive.get_helper<boost::serialization::shared_ptr_helper<Shared>>().reset(owner, object);
  x = owner;
}

template <class T>
struct BoostBridge {
  template <class P>
  static void value(P& p, T& x) {
    if constexpr (P::unpacking()) {
      namespace bs = boost::serialization;
      constexpr bool kVersioned = bs::implementation_level<T>::value >= bs::object_class_info;
      run_boost(
          p, {&load, std::addressof(x), kVersioned ? &typeid(T) : nullptr, bs::version<T>::value});
    } else {
      check_serialize();
      using Saver = boost::archive::detail::oserializer<boost::archive::binary_oarchive, T>;
      const bool tracked = boost::serialization::singleton<Saver>::get_const_instance().tracking(0);
      run_boost(p, {&save, std::addressof(x), tracked ? &typeid(T) : nullptr});
    }
  }

  /// A unique, shared or weak pointer to a T, or to an exported class derived from it.
  template <class P, class Pointer>
  static void pointer(P& p, Pointer& x) {
    if constexpr (P::unpacking()) {
      run_boost(p, {&load_pointer<Pointer>, &x});
    } else {
      check_serialize();
      if constexpr (std::is_constructible_v<std::weak_ptr<const T>, const Pointer&>) {
        note_shared(p.sharing(), std::weak_ptr<const T>(x).lock());
      }
      run_boost(p, {&save_pointer<Pointer>, &x});
    }
  }

  static T* construct(void* where) {
    boost::serialization::access::construct(static_cast<T*>(where));
    return static_cast<T*>(where);
  }

  static T make() {
    alignas(T) std::byte storage[sizeof(T)];
    const auto destroy = [](T* object) { object->~T(); };
    return std::move(*std::unique_ptr<T, decltype(destroy)>(construct(storage), destroy));
  }

 private:
  static void check_serialize() {
    if constexpr (Hooks<T>::outgrows_serialize()) {
      [[maybe_unused]] static const bool warned = (warn_inherited_serialize(typeid(T)), true);
    }
  }

  /// Boost keeps pointers to different bases of one polymorphic object together.
  static void note_shared(Sharing& sharing, const std::shared_ptr<const T>& pointer) {
    if (const T* object = pointer.get()) {
      const void* whole = object;
      if constexpr (std::is_polymorphic_v<T>) whole = dynamic_cast<const void*>(object);
      note_owner(sharing, {pointer, whole}, typeid(*object));
    }
  }

  static void save(boost::archive::binary_oarchive& archive, const void* x) {
    archive << *static_cast<const T*>(x);
  }

  static void load(boost::archive::binary_iarchive& archive, void* x) {
    archive >> *static_cast<T*>(x);
  }

  template <class Pointer>
  static void save_pointer(boost::archive::binary_oarchive& archive, const void* pointer) {
    const Pointer& x = *static_cast<const Pointer*>(pointer);
    if constexpr (requires { x.lock(); }) {
      const auto owner = x.lock();
      save_pointer<decltype(owner)>(archive, &owner);
    } else {
      if constexpr (std::is_convertible_v<const Pointer&, std::shared_ptr<const void>>) {
        keep_for_boost(archive, x);
      }
      const T* const object = x.get();
      archive << object;
    }
  }

  template <class Pointer>
  static void load_pointer(boost::archive::binary_iarchive& archive, void* pointer) {
    Pointer& x = *static_cast<Pointer*>(pointer);
    if constexpr (requires { x.lock(); }) {
      decltype(x.lock()) owner;
      load_pointer<decltype(owner)>(archive, &owner);
      x = owner;
    } else {
      T* object = nullptr;
      archive >> object;
      if constexpr (requires { x.release(); }) {
        x.reset(object);
      } else {
        adopt_shared(archive, x, object);
      }
    }
  }
};

}  // namespace amulet::detail
