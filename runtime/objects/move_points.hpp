// What `move_point` and `set_position` ask of the runtime.
#pragma once

#include <typeinfo>

#include "amulet/runtime/messages/reply.hpp"
#include "amulet/runtime/objects/object.hpp"

namespace amulet::detail {

/// Whether the running method should end here. `outermost` is its frame's activity, or null in a
/// nested task. `root_type` is the class that the next method's class gave to Element. Throws for a
/// move point that is misplaced.
bool is_due_to_move(Activity* outermost, const std::type_info& root_type);

/// Ends the activity, which must be suspended, and destroys its frames. Once its object has moved,
/// that runs `method`. `arguments` begin with room for the Reply that is to get the result.
void continue_elsewhere(Activity& activity, const Handler& method, OwnedBody arguments);

void set_running_position(const Position& position);

}  // namespace amulet::detail
