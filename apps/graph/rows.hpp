// Splits the text of a graph file into rows and cells.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace graph {

/// Says what is wrong with the file, and where.
struct BadFile : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Lines {
  std::uint64_t first_number = 1;
  std::string text;  ///< Each line ends with \n.
};

/// How a file writes its rows.
struct Dialect {
  static constexpr char kBlanks = ' ';

  std::string path;
  char separator = kBlanks;  ///< A tab, a comma or a semicolon; or any run of spaces and tabs.
  /// A comment may follow this many cells. Before that, a # is part of a label or a colour.
  std::size_t cells_before_comment = 2;
};

[[noreturn]] void reject_line(const std::string& path, std::uint64_t line, std::string_view why);

/// Also as pandas and NumPy write one: 12.0, or 1.200e+01 if no digit has been rounded away.
std::optional<std::uint64_t> whole_number(std::string_view text);

/// Walks through the rows of some lines, passing over comments and empty rows. A row is one line,
/// unless a quoted cell holds a line break.
class Rows {
 public:
  Rows(const Lines& lines, const Dialect& dialect)
      : dialect_(dialect), rest_(lines.text), next_number_(lines.first_number) {}

  /// Returns false at the end, and at a row whose quoted cell does not end within the lines.
  bool advance();

  /// Empty ones at the end are left out.
  const std::vector<std::string_view>& cells() const { return cells_; }
  /// The number of cells, with the empty ones.
  std::size_t width() const { return width_; }
  std::string_view text() const { return row_; }
  /// The lines from this row on. After the last row, those of an unfinished one.
  Lines from_here() const { return {number_, std::string(row_.begin(), rest_.end())}; }

  [[noreturn]] void reject(std::string_view why) const { reject_line(dialect_.path, number_, why); }
  std::uint64_t number_in(std::size_t column, std::string_view meaning) const;

 private:
  std::string_view take_line();
  void split_plain();
  bool split_quoted();
  /// Returns false if `cell` opens a comment, which is then left out.
  bool add(std::string_view cell);

  const Dialect& dialect_;
  std::string_view rest_;
  std::string_view row_;
  std::uint64_t number_ = 0;
  std::uint64_t next_number_;
  std::vector<std::string_view> cells_;
  std::vector<std::string> unquoted_;  ///< What the cells of a row with quotes point into.
  std::size_t width_ = 0;
};

}  // namespace graph
