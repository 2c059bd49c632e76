// Reads an app's own arguments, and answers --help.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace apps {

/// Each option writes to a variable, which must outlive `parse` and starts as the default.
///
///     CommandLine line("heat", "Solves the heat equation.");
///     line.number("size", "N", size, "grid points along a side", 1);
///     if (const auto exit_code = line.parse(args)) co_return *exit_code;
class CommandLine {
 public:
  CommandLine(std::string program, std::string summary);
  ~CommandLine();

  /// `--name VALUE`, from `least` to `most`. `T` is int, std::int64_t or double. A default outside
  /// that range means "not given", and --help leaves it out.
  template <class T>
  void number(const char* name, const char* value, T& into, const char* help,
              std::type_identity_t<T> least,
              std::type_identity_t<T> most = std::numeric_limits<T>::max());
  /// `--name VALUE`, which may not be empty.
  void text(const char* name, const char* value, std::string& into, const char* help);
  /// `--name WORD`, in any letter case. `into` gets the word as `words` spells it.
  void choice(const char* name, std::vector<std::string> words, std::string& into,
              const char* help);
  /// `--name`.
  void flag(const char* name, bool& into, const char* help);
  /// The one argument that is not an option. It may be absent.
  void operand(const char* value, std::string& into);

  /// Returns an exit code if the program should end now, having printed the help or the mistake.
  [[nodiscard]] std::optional<int> parse(const std::vector<std::string>& arguments);
  /// Whether `--name` was among the arguments.
  bool given(const char* name) const;
  /// Prints a mistake that `parse` could not know of, and returns the exit code for it.
  [[nodiscard]] int refuse(const std::string& mistake) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether someone is watching the standard output, which under amuletrun is always a pipe.
bool on_terminal();

}  // namespace apps
