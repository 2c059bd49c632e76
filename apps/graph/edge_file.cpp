// Splits a graph file into lines and fields, and makes sense of them.
#include "apps/graph/edge_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <string_view>
#include <system_error>
#include <utility>

namespace graph {
namespace {

constexpr std::size_t kBlockBytes = 1 << 18;  ///< Also the longest line.
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

std::string_view without_leading_blanks(std::string_view text) {
  return {std::ranges::find_if_not(text, is_blank), text.end()};
}

bool same_word(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

template <class Number>
bool read_all(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

/// Also as pandas and NumPy write one: 12.0, or 1.200e+01 if no digit has been rounded away.
std::optional<std::uint64_t> whole_number(std::string_view text) {
  if (text.ends_with(".0")) text.remove_suffix(2);
  if (std::uint64_t whole = 0; read_all(text, whole)) return whole;
  const std::size_t exponent = text.find_first_of("eE");
  double real = 0;
  if (exponent == std::string_view::npos || !read_all(text, real)) return std::nullopt;
  const auto digits = static_cast<double>(exponent - std::ranges::count(text, '.'));
  const double limit = std::min(std::pow(10.0, digits), 0x1p53);
  if (0 <= real && real < limit && real == std::floor(real)) return static_cast<Id>(real);
  return std::nullopt;
}

/// A { opens the attributes that NetworkX writes. A spreadsheet's error must not pass for a
/// comment.
bool opens_comment(std::string_view text) {
  if (text[0] != '#') return text[0] == '%' || text[0] == '{' || text.starts_with("//");
  constexpr std::array kErrors{"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"};
  return std::ranges::none_of(kErrors, [&](const char* error) { return text.starts_with(error); });
}

[[noreturn]] void reject_line(const std::string& path, std::uint64_t line, std::string_view why) {
  throw BadFile(fmt::format("{}: line {}: {}", path, line, why));
}

/// Walks through lines, splitting each into fields.
class Cursor {
 public:
  Cursor(const Lines& lines, const Layout& layout)
      : layout_(layout), rest_(lines.text), number_(lines.first_number - 1) {}

  bool advance() {
    if (rest_.empty()) return false;
    line_ = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(line_.size() + 1);
    ++number_;
    split(line_);
    return true;
  }

  /// Splits what follows the % signs, and returns whether this line is Matrix Market's first.
  bool enter_banner() {
    const std::string_view text = without_leading_blanks(line_);
    if (!text.starts_with('%')) return false;
    split(text.substr(std::min(text.find_first_not_of('%'), text.size())));
    return !fields_.empty() && same_word(fields_[0], "MatrixMarket");
  }

  /// None if the line is blank or a comment. Empty ones at the end are left out.
  const std::vector<std::string_view>& fields() const { return fields_; }
  Lines from_here() const { return {number_, std::string(line_.begin(), rest_.end())}; }

  [[noreturn]] void reject(std::string_view why) const { reject_line(layout_.path, number_, why); }

  std::uint64_t number_in(std::size_t column, std::string_view meaning) const {
    if (column >= fields_.size() || fields_[column].empty()) {
      reject(fmt::format("expected {} in column {}, but there is none", meaning, column + 1));
    }
    const std::optional<std::uint64_t> value = whole_number(fields_[column]);
    if (!value) {
      reject(fmt::format("expected {}, a whole number from 0 to 2^64 - 1, not {:?}", meaning,
                         fields_[column].substr(0, 40)));
    }
    return *value;
  }

  Edge edge() const {
    const Edge edge{number_in(layout_.from_column, "a vertex"),
                    number_in(layout_.to_column, "a vertex")};
    // Lines of differing lengths could be an adjacency list, which would be misread.
    if (layout_.columns != 0 && (fields_.size() > layout_.columns || columns_ < layout_.columns)) {
      reject(
          fmt::format("{} columns, where the first edge has {}", fields_.size(), layout_.columns));
    }
    for (const Id id : {edge.from, edge.to}) {
      if (layout_.vertices && (id == 0 || id > *layout_.vertices)) {
        reject(fmt::format("vertex {} is outside 1 to {}", id, *layout_.vertices));
      }
    }
    return edge;
  }

 private:
  /// The first separator on a line is its only kind, so "1,000 2" is an error and not 1 and 0.
  void split(std::string_view text) {
    fields_.clear();
    text = without_leading_blanks(text);
    char separator = 0;
    while (!text.empty() && !opens_comment(text)) {
      fields_.push_back(take_field(text, separator));
      text = without_leading_blanks(text);
      if (text.empty()) break;
      if (separator == 0) separator = text[0] == ',' || text[0] == ';' ? text[0] : ' ';
      if (text[0] != separator) continue;
      text = without_leading_blanks(text.substr(1));
      if (text.empty()) fields_.emplace_back();
    }
    columns_ = fields_.size();
    while (!fields_.empty() && fields_.back().empty()) fields_.pop_back();
  }

  /// `separator` is 0 while it is unknown.
  static std::string_view take_field(std::string_view& text, char separator) {
    const std::size_t closing = text[0] == '"' ? text.find('"', 1) : std::string_view::npos;
    if (closing != std::string_view::npos) {
      return std::exchange(text, text.substr(closing + 1)).substr(1, closing - 1);
    }
    const auto ends_field = [separator](char c) {
      if (c == '#') return true;
      if (separator == 0) return is_blank(c) || c == ',' || c == ';';
      return separator == ' ' ? is_blank(c) : c == separator;
    };
    std::string_view field(text.begin(), std::find_if(text.begin() + (text[0] == '#' ? 1 : 0),
                                                      text.end(), ends_field));
    text.remove_prefix(field.size());
    while (!field.empty() && is_blank(field.back())) field.remove_suffix(1);
    return field;
  }

  const Layout& layout_;
  std::string_view rest_;
  std::string_view line_;
  std::uint64_t number_;
  std::vector<std::string_view> fields_;
  std::size_t columns_ = 0;  ///< With the empty ones.
};

void check_banner(const Cursor& line) {
  const auto& words = line.fields();
  if (words.size() < 3 || !same_word(words[1], "matrix") || !same_word(words[2], "coordinate")) {
    line.reject("a graph must be a Matrix Market \"matrix coordinate\" file");
  }
}

void read_sizes(const Cursor& line, Layout& layout) {
  const std::uint64_t rows = line.number_in(0, "the number of rows");
  const std::uint64_t columns = line.number_in(1, "the number of columns");
  layout.entries = line.number_in(2, "the number of entries");
  layout.vertices = rows;
  if (rows != columns) {
    line.reject(fmt::format("a graph's matrix is square, and this is {} x {}", rows, columns));
  }
}

bool is_header(const Cursor& line) {
  return std::ranges::none_of(line.fields(), [](std::string_view field) {
    return !field.empty() && field.find_first_not_of("+-.0123456789") != 0;
  });
}

/// Picks the columns with well-known names, or else the first two that have names.
void read_header(const Cursor& line, Layout& layout) {
  const auto& names = line.fields();
  const auto column_of = [&](std::string_view known) -> std::size_t {
    const auto matches = [&](std::string_view name) { return same_word(name, known); };
    return std::ranges::find_if(names, matches) - names.begin();
  };
  layout.from_column = names[0].empty() ? 1 : 0;
  layout.to_column = layout.from_column + 1;
  for (const auto& [from, to] :
       {std::array{"source", "target"}, std::array{"from", "to"}, std::array{"src", "dst"}}) {
    if (std::max(column_of(from), column_of(to)) == names.size()) continue;
    layout.from_column = column_of(from);
    layout.to_column = column_of(to);
  }
}

}  // namespace

EdgeFile::EdgeFile(const std::string& path) : file_(path, std::ios::binary), layout_{.path = path} {
  if (!file_) {
    throw BadFile(fmt::format("cannot open {}: {}", path, std::generic_category().message(errno)));
  }
  read_top();
}

void EdgeFile::read_top() {
  bool matrix = false;
  std::size_t named_columns = 0;
  for (Lines lines = read_block(); !lines.text.empty(); lines = read_block()) {
    for (Cursor line(lines, layout_); line.advance();) {
      if (line.fields().empty()) {
        if (!line.enter_banner()) continue;
        check_banner(line);
        matrix = true;
      } else if (matrix && !layout_.vertices) {
        read_sizes(line, layout_);
      } else if (!matrix && is_header(line)) {
        if (named_columns != 0) {
          line.reject("a second line of words; vertices are numbers, and a title needs a #");
        }
        read_header(line, layout_);
        named_columns = line.fields().size();
      } else {
        layout_.columns = named_columns > 2 ? 0 : line.fields().size();
        first_edges_ = line.from_here();
        return;
      }
    }
  }
  if (matrix && !layout_.vertices) {
    throw BadFile(fmt::format("{} ends before the line with the matrix's size", layout_.path));
  }
}

Lines EdgeFile::next() {
  return first_edges_.text.empty() ? read_block() : std::exchange(first_edges_, {});
}

Lines EdgeFile::read_block() {
  Lines lines = std::move(unfinished_);
  std::string& text = lines.text;
  const std::size_t kept = text.size();
  text.resize(kBlockBytes);
  file_.read(&text[kept], static_cast<std::streamsize>(kBlockBytes - kept));
  if (file_.bad()) {
    throw BadFile(
        fmt::format("cannot read {}: {}", layout_.path, std::generic_category().message(errno)));
  }
  text.resize(kept + file_.gcount());
  if (text.find('\0') != std::string::npos) {
    throw BadFile(
        fmt::format("{} is not plain text; unpack it, or save it as UTF-8", layout_.path));
  }
  if (lines.first_number == 1 && text.starts_with(kByteOrderMark)) {
    text.erase(0, kByteOrderMark.size());
  }
  if (file_.eof() && !text.empty() && text.back() != '\n') text += '\n';

  // A lone \r ends a line too. One at the very end waits for the next block to show what it is.
  for (auto at = text.find('\r'); at < text.size() - 1; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  const std::size_t whole = text.rfind('\n') + 1;
  if (whole == 0 && !text.empty()) {
    reject_line(layout_.path, lines.first_number, fmt::format("over {} bytes long", kBlockBytes));
  }
  unfinished_ = {lines.first_number + std::ranges::count(text, '\n'), text.substr(whole)};
  text.resize(whole);
  return lines;
}

void EdgeFile::check_count(std::uint64_t edges) const {
  if (layout_.entries && edges != *layout_.entries) {
    throw BadFile(fmt::format("{} says that it has {} entries, but has {}", layout_.path,
                              *layout_.entries, edges));
  }
}

std::vector<Edge> parse_edges(const Lines& lines, const Layout& layout) {
  std::vector<Edge> edges;
  for (Cursor line(lines, layout); line.advance();) {
    if (!line.fields().empty()) edges.push_back(line.edge());
  }
  return edges;
}

}  // namespace graph
