// Carries lines to the first process, and writes each PE's in the order it printed them.
#include "amulet/runtime/control/output.hpp"

#include <cstdio>
#include <utility>

#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

void output(Pe& pe, const Message& message, std::string text) {
  pe.outbox.count_received();
  pe.service<Output>().receive(message.from, message.target, std::move(text));
  if (pe.scheduler.halted()) pe.service<Shutdown>().leave_if_ready();
}

}  // namespace

void Output::write(std::string_view text) {
  const std::size_t whole = text.rfind('\n') + 1;
  if (whole != 0) emit(std::exchange(unfinished_, {}).append(text.substr(0, whole)));
  unfinished_ += text.substr(whole);
}

void Output::flush() {
  if (!unfinished_.empty()) emit(std::exchange(unfinished_, {}));
}

void Output::emit(const std::string& text) {
  const bool writes_itself =
      pe_.process.simulated || pe_.topology().process_of(pe_.rank) == 0 || pe_.port.closed();
  if (writes_itself) return write_out(text);
  // It must run even when the job is ending, and yet hold off quiescence.
  InFlight(pe_.outbox).pass_on();
  post<&output>(pe_, 0, {.control = true, .target = sent_++}, text);
  pe_.outbox.flush();
}

void Output::receive(int from, std::uint64_t number, std::string text) {
  ++received_;
  Source& source = sources_[from];
  source.early.emplace(number, std::move(text));
  while (auto piece = source.early.extract(source.next)) {
    write_out(piece.mapped());
    ++source.next;
  }
}

void Output::write_out(std::string_view text) const {
  if (pe_.process.settings.output) return pe_.process.settings.output(text);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace amulet::detail
