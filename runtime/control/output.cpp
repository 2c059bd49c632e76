// Carries lines to the first process, and writes each PE's in the order it printed them.
#include "amulet/runtime/control/output.hpp"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "amulet/pup/warning.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

void output(Pe& pe, const Message& message, std::string text) {
  pe.outbox.count_received();
  pe.service<Output>().receive(message.from, message.target, std::move(text));
  if (pe.scheduler.halted()) pe.service<Shutdown>().leave_if_ready();
}

constinit std::atomic<int> output_errno = 0;

std::string describe_loss(int error) {
  return "cannot write to standard output: " + std::generic_category().message(error);
}

}  // namespace

void write_to_stdout(std::string_view text) {
  const bool written =
      text.empty() || std::fwrite(text.data(), 1, text.size(), stdout) == text.size();
  if (written && std::fflush(stdout) == 0) return;
  const int error = errno;
  if (output_errno.exchange(error) == 0) warn_once(describe_loss(error));
}

std::string take_output_failure() {
  // A flush of the program's own, as by std::endl, leaves only the stream's flag, which is not
  // ours to clear.
  static std::atomic<bool> was_flagged = false;
  const bool flagged = std::ferror(stdout) != 0;
  const bool newly_flagged = !was_flagged.exchange(flagged) && flagged;
  const int error = output_errno.exchange(0);
  if (error != 0) return describe_loss(error);
  return newly_flagged ? "the program could not write to standard output" : "";
}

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
  write_to_stdout(text);
}

}  // namespace amulet::detail
