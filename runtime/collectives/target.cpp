// Calls a callback's target.
#include "amulet/runtime/collectives/target.hpp"

#include "amulet/runtime/collectives/requests.hpp"

namespace amulet::detail {

void Target::fire(const Body& arguments) const {
  switch (kind) {
    case Kind::none:
      throw Error("this Callback is empty: it was never given a target");
    case Kind::promise:
      return promise.send(arguments);
    case Kind::object:
      return MethodCall{address, handler_with_key(method_key)}.send(arguments);
    case Kind::collection:
      return broadcast(address.collection, address.handling, handler_with_key(method_key),
                       OwnedBody(arguments), {});
  }
}

}  // namespace amulet::detail
