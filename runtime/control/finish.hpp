// What `finish` asks of the runtime.
#pragma once

#include <functional>

#include "amulet/runtime/tasks/future.hpp"

namespace amulet::detail {

/// Calls `body` in a new scope. The future is ready when all that it has caused has ended, and
/// fails with the first exception that nothing in the scope caught.
Future<void> start_scope(const std::function<void()>& body, const char* file, unsigned line);

}  // namespace amulet::detail
