// Reads a Matrix Market banner, or checks an edge list's header against its first row.
#include "apps/graph/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <sstream>

namespace graph {
namespace {

using Words = std::vector<std::string>;

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

void read_sizes(const Rows& row, Layout& layout) {
  const std::uint64_t rows = row.number_in(0, "the number of rows");
  const std::uint64_t columns = row.number_in(1, "the number of columns");
  layout.entries = row.number_in(2, "the number of entries");
  layout.vertices = rows;
  if (rows != columns) {
    row.reject(fmt::format("a graph's matrix is square, and this is {} x {}", rows, columns));
  }
}

bool is_words(const Rows& row) {
  return std::ranges::none_of(row.cells(), [](std::string_view cell) {
    return !cell.empty() && cell.find_first_not_of("+-.0123456789") != 0;
  });
}

/// The first separator after a row's first cell, so "1,000 2" is an error and not 1 and 0.
char separator_in(std::string_view row) {
  const std::size_t first_end = row.find_first_of(" \t,;", row.find_first_not_of(" \t"));
  const std::size_t next = row.find_first_not_of(" \t", first_end);
  return next < row.size() && (row[next] == ',' || row[next] == ';') ? row[next] : Dialect::kBlanks;
}

/// The separator that makes a header of the first row and splits the second, if there is one. Names
/// may hold blanks and numbers a decimal comma, so those two are tried last.
std::optional<char> separator_of_header(const std::string& path, const Lines& top) {
  for (const char separator : {'\t', ';', ',', Dialect::kBlanks}) {
    const Dialect dialect{path, separator, SIZE_MAX};
    Rows row(top, dialect);
    try {
      if (!row.advance() || row.cells().size() < 2 || !is_words(row)) continue;
      if (!row.advance() || row.cells().size() >= 2) return separator;
    } catch (const BadFile&) {  // NOLINT(bugprone-empty-catch): its quotes suit another separator.
    }
  }
  return std::nullopt;
}

/// "Source ID" and "source_node" become "source", and "Node 1" becomes "1".
std::string essence_of(std::string_view name) {
  std::string word = in_lower_case(name);
  std::erase_if(word, [](unsigned char c) { return std::isalnum(c) == 0; });
  for (const std::string_view noise : {"node", "vertex", "id"}) {
    const std::size_t at = word.find(noise);
    if (at != std::string::npos && word != noise) word.erase(at, noise.size());
  }
  return word;
}

bool is_one_of(const std::string& word, std::initializer_list<std::string_view> all) {
  return std::ranges::find(all, word) != all.end();
}

/// Returns false if no two columns have well-known names.
bool pick_named_columns(const Words& essences, Layout& layout) {
  constexpr std::array<std::array<const char*, 2>, 14> kPairs{{{"source", "target"},
                                                               {"from", "to"},
                                                               {"src", "dst"},
                                                               {"src", "dest"},
                                                               {"source", "destination"},
                                                               {"origin", "destination"},
                                                               {"parent", "child"},
                                                               {"tail", "head"},
                                                               {"u", "v"},
                                                               {"i", "j"},
                                                               {"1", "2"},
                                                               {"v1", "v2"},
                                                               {"a", "b"},
                                                               {"start", "end"}}};
  for (const auto& [from, to] : kPairs) {
    layout.from_column = std::ranges::find(essences, from) - essences.begin();
    layout.to_column = std::ranges::find(essences, to) - essences.begin();
    if (std::max(layout.from_column, layout.to_column) == essences.size()) continue;
    // Such names may also be an edge's times or weights, after ends that have other names.
    const bool is_sure = std::string_view(from).size() > 2 && from != std::string_view("start");
    if (is_sure || std::min(layout.from_column, layout.to_column) < 2) return true;
  }
  return false;
}

/// Takes the first two named columns, and says so if a later one could be an end too.
void guess_columns(const Words& names, const Words& essences, const Rows& row, Layout& layout) {
  const std::size_t first = is_one_of(essences[0], {"", "unnamed0"}) && names.size() > 2 ? 1 : 0;
  layout.from_column = first;
  layout.to_column = first + 1;
  bool has_rival = false;
  for (std::size_t i = first + 2; i < std::min(names.size(), row.cells().size()); ++i) {
    has_rival |=
        whole_number(row.cells()[i]) &&
        !is_one_of(essences[i], {"weight", "w", "value", "count", "cost", "length", "distance",
                                 "label", "type", "time", "timestamp", "rating"});
  }
  if (!has_rival) return;
  constexpr std::string_view kAdvice = "name the two ends source and target";
  if (is_one_of(essences[first],
                {"id", "index", "edge", "row", "no", "nr", "number", "key", "weight"})) {
    row.reject(fmt::format("the header does not tell which columns hold an edge; {}", kAdvice));
  }
  std::fputs(fmt::format("graph: {}: taking the columns {:?} and {:?}; for others, {}\n",
                         layout.dialect.path, names[first], names[first + 1], kAdvice)
                 .c_str(),
             stderr);
}

void fit_header(Words names, const Rows& row, Layout& layout) {
  const std::size_t cells = row.cells().size();
  if (cells == 2 && names.size() != 2 && layout.dialect.separator == Dialect::kBlanks) {
    layout.most_columns = 2;  // The names have blanks in them.
    return;
  }
  // R's write.table gives the column of row names no name, and puts quotes around them.
  if (cells == names.size() + 1 && row.text().starts_with('"') &&
      row.text().find('"' + std::string(row.cells()[1]) + '"', 1) == std::string_view::npos) {
    names.insert(names.begin(), "");
  }
  Words essences(names.size());
  std::ranges::transform(names, essences.begin(), &essence_of);
  if (!pick_named_columns(essences, layout)) guess_columns(names, essences, row, layout);
  const std::size_t needed = std::max(layout.from_column, layout.to_column) + 1;
  layout.dialect.cells_before_comment = needed;
  // Stray separators in a note do no harm after the ends, unless the row may be shifted by one.
  const bool may_be_shifted = cells == names.size() + 1 && whole_number(row.cells()[2]);
  if (needed > 2 || names.size() == 2 || may_be_shifted) layout.most_columns = names.size();
  if (needed > 2 && layout.dialect.separator == Dialect::kBlanks)
    layout.least_columns = names.size();
}

/// Makes the first row of `top` its start, or with `skipped` a later one.
void drop_rows(Lines& top, const Dialect& dialect, int skipped) {
  Rows row(top, dialect);
  for (int i = 0; i <= skipped; ++i) row.advance();
  top = row.from_here();
}

void read_edge_list(Lines& top, Layout& layout) {
  Dialect& dialect = layout.dialect;
  if (in_lower_case(top.text.substr(0, 4)) == "sep=") drop_rows(top, dialect, 1);  // Excel's hint.
  Words names;
  if (const std::optional<char> separator = separator_of_header(dialect.path, top)) {
    const Dialect whole{dialect.path, dialect.separator = *separator, SIZE_MAX};
    Rows header(top, whole);
    header.advance();
    names.assign(header.cells().begin(), header.cells().end());
    names.erase(std::ranges::find_if(
                    names.begin() + 2, names.end(),
                    [](const std::string& name) { return name.starts_with("# ") || name == "#"; }),
                names.end());
    drop_rows(top, whole, 1);
    layout.has_header = true;
  } else {
    dialect.separator = separator_in(top.text.substr(0, top.text.find('\n')));
    if (Rows title(top, dialect); title.advance() && is_words(title)) {
      drop_rows(top, dialect, 1);
      dialect.separator = separator_in(top.text.substr(0, top.text.find('\n')));
      if (Rows row(top, dialect); row.advance() && !is_words(row) && row.cells().size() > 2) {
        row.reject("its separator is not that of the line of words above; a title needs a #");
      }
    }
  }
  Rows row(top, dialect);
  if (!row.advance()) return;
  if (is_words(row))
    row.reject("a second line of words; vertices are numbers, and a title needs a #");
  if (layout.has_header) return fit_header(names, row, layout);
  // Lines of differing lengths could be an adjacency list, which would be misread.
  layout.least_columns = layout.most_columns = row.cells().size();
}

}  // namespace

Edge Layout::edge_in(const Rows& row) const {
  if (row.width() == 1 && row.text().find_first_of(" \t,;") != std::string_view::npos &&
      !whole_number(row.cells()[0])) {
    row.reject("its separator is not that of the lines above");
  }
  const Edge edge{row.number_in(from_column, "a vertex"), row.number_in(to_column, "a vertex")};
  if (row.cells().size() > most_columns || row.width() < least_columns) {
    row.reject(fmt::format("{} columns, where the {} has {}", row.cells().size(),
                           has_header ? "header" : "first edge", most_columns));
  }
  for (const Id id : {edge.from, edge.to}) {
    if (vertices && (id == 0 || id > *vertices)) {
      row.reject(fmt::format("vertex {} is outside 1 to {}", id, *vertices));
    }
  }
  return edge;
}

Lines from_first_row(const std::string& path, const Lines& lines) {
  std::uint64_t number = lines.first_number;
  std::string_view rest = lines.text;
  const Dialect blanks{path};
  for (; !rest.empty(); ++number) {
    Lines line{number, std::string(rest.substr(0, rest.find('\n') + 1))};
    // A spreadsheet writes an empty row as separators alone.
    std::ranges::replace_if(
        line.text, [](char c) { return c == ',' || c == ';' || c == '"'; }, ' ');
    if (Rows(line, blanks).advance()) break;
    rest.remove_prefix(line.text.size());
  }
  return {number, std::string(rest)};
}

std::optional<Banner> find_banner(const Lines& top, std::uint64_t first_row) {
  std::istringstream lines(top.text);
  std::string line;
  for (Banner banner{top.first_number}; banner.line < first_row && std::getline(lines, line);
       ++banner.line) {
    std::istringstream words(
        in_lower_case(line.substr(std::min(line.find_first_not_of(" \t%"), line.size()))));
    std::string first;
    if (!(words >> first) || first != "matrixmarket") continue;
    words >> banner.object >> banner.format >> banner.field >> banner.symmetry;
    return banner;
  }
  return std::nullopt;
}

Layout read_layout(const std::string& path, Lines& top) {
  Layout layout{.dialect = {path}};
  const Lines whole = top;
  top = from_first_row(path, whole);
  const std::optional<Banner> banner = find_banner(whole, top.first_number);
  if (!banner) {
    read_edge_list(top, layout);
    return layout;
  }
  if (banner->object != "matrix" || banner->format != "coordinate") {
    reject_line(path, banner->line, "a graph must be a Matrix Market \"matrix coordinate\" file");
  }
  Rows row(top, layout.dialect);
  if (!row.advance())
    throw BadFile(fmt::format("{} ends before the line with the matrix's size", path));
  read_sizes(row, layout);
  if (row.advance()) layout.least_columns = layout.most_columns = row.cells().size();
  top = row.from_here();
  return layout;
}

}  // namespace graph
