// Hands text to this PE's output, or outside a job to stdout.
#include "amulet/runtime/api/print.hpp"

#include "amulet/runtime/control/output.hpp"

namespace amulet {

void detail::write_output(std::string_view text) {
  if (current_pe != nullptr) return current_pe->service<Output>().write(text);
  write_to_stdout(text);
}

void flush() {
  if (detail::current_pe != nullptr) return detail::current_pe->service<detail::Output>().flush();
  detail::write_to_stdout({});
}

}  // namespace amulet
