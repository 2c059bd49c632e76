// Writes the lines of the message log.
#include "amulet/runtime/scheduler/message_log.hpp"

#include <fmt/core.h>

namespace amulet::detail {

void MessageLog::sending(int pe, Message& message) {
  if (message.control) return;
  fmt::print(stderr, "amulet: PE {} sends {} bytes to PE {}: {}\n", pe_.rank, message.size(), pe,
             handler_with_id(message.handler).name());
}

void MessageLog::received(Message& message) {
  if (message.control) return;
  fmt::print(stderr, "amulet: PE {} receives {} bytes from PE {}: {}\n", pe_.rank, message.size(),
             message.from, handler_with_id(message.handler).name());
}

}  // namespace amulet::detail
