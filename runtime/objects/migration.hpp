// Carries out objects' requests to move or to end.
#pragma once

#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/objects/collection.hpp"
#include "amulet/runtime/scheduler/observer.hpp"

namespace amulet::detail {

/// Whether it has asked to be destroyed, and nothing pins it.
inline bool can_destroy(const Object& object) {
  return object.pins == 0 && object.pending_destroy();
}

/// Destroys the objects here with this key that have asked for that, and moves the rest if one has
/// asked to move, as far as nothing pins them. No method may be running.
void carry_out_requests_at(Locations& locations, const Key& key);

/// Whether the runtime may move an object unasked, with whatever is bound to it.
enum class Mobility : std::uint8_t {
  free,
  looping,  ///< At the next move point of its one coroutine.
  busy,     ///< Once its frames have ended.
  fixed,    ///< It has no pup, has forbidden it, or has a request of its own.
};
Mobility mobility_of(const Object& object);

/// Where its site is due to move, or Extras::kStay.
int destination_of(const Object& object);
/// Whether all that holds its site here is one coroutine that has passed a move point.
bool is_held_only_by_move_points(const Object& object);
/// Has the next move point of each object of its site look whether it is due to move.
void alert_move_points(Object& object);

/// Moves a free object at once. `landed` is answered when it has arrived. No method may be running.
void move_now(Object& object, int pe, const Reply& landed);
/// Moves an object when it is next free, unless it has become fixed by then.
void advise_move(Object& object, int pe);
void withdraw_advice(Object& object);

/// +chaos: now and then, an element that has just run is sent somewhere else.
class ForcedMigrations final : public Service, Observer {
 public:
  explicit ForcedMigrations(Pe& pe) : pe_(pe) { pe.scheduler.observe(*this, kEnds); }

 private:
  void ended(const Context& context, Ticks start, Ticks time) override;

  Pe& pe_;
};

}  // namespace amulet::detail
