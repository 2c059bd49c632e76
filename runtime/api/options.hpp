// Options: a command line, split into the runtime's flags and the program's arguments.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace amulet {

/// A program's own arguments, without its name or the runtime's flags.
using Arguments = std::vector<std::string>;

/// Each constructor throws an Error that names an unknown flag or a bad value.
class Options {
 public:
  Options() : Options(std::vector<std::string>{}) {}
  /// As typed after the program's name: `Options{"+p4", "+chaos", "7"}`.
  Options(std::initializer_list<std::string_view> words)
      : Options(std::vector<std::string>(words.begin(), words.end())) {}
  explicit Options(const std::vector<std::string>& words);
  Options(int argc, const char* const* argv);

  const Arguments& arguments() const { return arguments_; }

  friend const std::vector<std::string>& words_of(const Options& options) { return options.words_; }

 private:
  std::vector<std::string> words_;
  Arguments arguments_;
};

}  // namespace amulet
