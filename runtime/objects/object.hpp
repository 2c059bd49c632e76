// What the runtime keeps in every element, branch and chare.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "amulet/pup/pup.hpp"
#include "amulet/runtime/machine/small_pool.hpp"
#include "amulet/runtime/objects/position.hpp"
#include "amulet/runtime/tasks/activity.hpp"

namespace amulet::detail {

struct Object;
struct Ordering;

/// A member's place in a stream of numbered rounds. Only the collectives layer reads it.
struct StreamPosition {
  std::uint64_t next = 0;
  std::uint32_t generation = 0;
  std::uint32_t inserts = 0;
};

struct CollectivePosition {
  StreamPosition broadcasts;
  StreamPosition contributions;
};

/// A member's place in its collection's census, which counts members as a Ledger does.
struct Lineage {
  std::uint32_t generation = 0;
  std::uint32_t children = 0;  ///< All that it has ever inserted.
};

/// Points to an object while that lives on this PE, and then to null.
using Anchor = std::shared_ptr<Object*>;

struct OrderingDeleter {
  void operator()(Ordering* ordering) const noexcept;
};

/// State inside an object that travels with it although its `pup` does not mention it. It joins
/// the object under construction, if it lies within that object.
class Attachment {
 public:
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;

  virtual void carry(Sizer& sizer) = 0;
  virtual void carry(Packer& packer) = 0;
  virtual void carry(Unpacker& unpacker) = 0;
  /// Adds to the deadlock report.
  virtual void report(const Object& owner, std::vector<std::string>& lines) const = 0;

  Attachment* next() const { return next_; }
  /// Whether it lies in a base class that comes before the runtime's.
  bool is_early() const { return is_early_; }

 protected:
  Attachment();
  ~Attachment() = default;

 private:
  Attachment* next_ = nullptr;
  bool is_early_ = false;
};

/// The method with which an object goes on after a move point. It pins the object until it starts.
struct Continuation {
  struct Front {
    HandlerId method = 0;
    int priority = 0;
    Ticket ticket;
  };

  Front front;
  OwnedBody arguments;
};

/// What only some objects need.
struct Extras : Pooled {
  static constexpr int kStay = -1;

  /// The part that travels.
  struct Settings {
    std::optional<double> load;  ///< From `set_load`.
    bool migratable = true;      ///< Whether the runtime may move it unasked.
    double measured = 0;         ///< Its recent work, in seconds on a PE of speed 1.
  };

  Attachment* attachments = nullptr;
  int pending_move = kStay;  ///< Or the PE to move to.
  std::uint32_t holds = 0;
  bool advised = false;    ///< The request is the runtime's, and gives way to the object's own.
  bool came_free = false;  ///< It has been without a frame since the last balancing.
  Settings settings;
  std::unique_ptr<Position> position;
  MovePoints move_points;
  std::unique_ptr<Continuation> continuation;
  Lineage lineage;
  const Handler* own_class = nullptr;  ///< A ClassEntry, if that is not its collection's.
  std::uint64_t request_scope = 0;     ///< In which it asked to move or to end.
  std::unique_ptr<Ordering, OrderingDeleter> ordering;
  Anchor anchor;
  std::vector<std::function<void()>> on_destroyed;
};

/// The part of a Collection that users' code reads inline.
struct Identity {
  std::uint64_t id = 0;
  Shape shape;
};

[[noreturn]] void reject_foreign_object();

struct Object : Actor {
  Extras& extras() { return rare != nullptr ? *rare : *(rare = new Extras); }
  /// Throws if the runtime did not make the object.
  Identity& identity() const {
    if (owner == nullptr) [[unlikely]] {
      reject_foreign_object();
    }
    return *owner;
  }

  Identity* owner = nullptr;
  CollectivePosition position;
  Extras* rare = nullptr;
};

/// The base of users' objects. It has one private member, to keep names out of their scope.
class ObjectBase {
 public:
  ObjectBase(const ObjectBase&) = delete;
  ObjectBase& operator=(const ObjectBase&) = delete;

  friend Object& state_of(ObjectBase& base) { return base.amulet_state_; }
  friend const Object& state_of(const ObjectBase& base) { return base.amulet_state_; }

 protected:
  ObjectBase();
  ~ObjectBase();

 private:
  Object amulet_state_;
};

template <class T>
T& instance_of(Object& object) {
  return static_cast<T&>(reinterpret_cast<ObjectBase&>(object));
}

/// Requests, carried out at the first moment with no live method or frame.
void request_migration(Object& object, int pe);
void request_destruction(Object& object);
void set_load(Object& object, double load);

/// Keeps an object from migrating, but not from being destroyed.
class Hold {
 public:
  Hold() = default;
  explicit Hold(Object& object);
  Hold(Hold&&) noexcept = default;
  Hold& operator=(Hold&& other) noexcept {
    anchor_.swap(other.anchor_);
    return *this;
  }
  ~Hold() {
    if (anchor_) let_go();
  }

  /// Stands for the object, and for no later one at its address.
  Object* const* identity() const { return anchor_.get(); }

 private:
  void let_go() noexcept;

  Anchor anchor_;
};

}  // namespace amulet::detail
