// The job's output: whole lines, all written by the first process.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// Writes and flushes. If that fails it warns, and the loss is kept for `take_output_failure`.
void write_to_stdout(std::string_view text);
/// Why output has been lost since the last call, or nothing.
std::string take_output_failure();

/// A launcher forwards each process's stream in pieces of its own choosing, and so would mix lines.
/// Other processes therefore send theirs to PE 0.
class Output final : public Service {
 public:
  explicit Output(Pe& pe) : pe_(pe) {}

  /// Holds back what follows the last newline.
  void write(std::string_view text);
  /// Lets go of an unfinished line too.
  void flush();
  void receive(int from, std::uint64_t number, std::string text);

  std::uint64_t pieces_sent() const { return sent_; }
  std::uint64_t pieces_received() const { return received_; }

  void close() override { flush(); }

 private:
  struct Source {
    std::uint64_t next = 0;
    std::map<std::uint64_t, std::string> early;
  };

  void emit(const std::string& text);
  void write_out(std::string_view text) const;

  Pe& pe_;
  std::string unfinished_;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::unordered_map<int, Source> sources_;
};

}  // namespace amulet::detail
