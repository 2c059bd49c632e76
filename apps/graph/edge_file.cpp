// Cuts a graph file into blocks of whole rows.
#include "apps/graph/edge_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <string_view>
#include <system_error>
#include <utility>

namespace graph {
namespace {

constexpr std::size_t kBlockBytes = 1 << 18;  ///< Also the longest row.
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

EdgeFile::EdgeFile(const std::string& path, const ReadTop& read_top)
    : file_(path, std::ios::binary), layout_{.dialect = {path}} {
  if (!file_) {
    throw BadFile(fmt::format("cannot open {}: {}", path, std::generic_category().message(errno)));
  }
  // The block with the first row, and then one more for the row after it.
  for (bool has_row = false; !file_.eof() && !has_row;) {
    const Lines block = read_block();
    unsent_.text += block.text;
    has_row = !from_first_row(path, block).text.empty();
  }
  unsent_.text += read_block().text;
  if (unsent_.text.find_first_not_of(" \t\r\n") == std::string::npos) {
    throw BadFile(fmt::format("{} is empty", path));
  }
  layout_ = read_top(path, unsent_);
}

Lines EdgeFile::next() {
  for (;;) {
    Lines lines = std::move(unsent_);
    const std::string more = read_block().text;
    lines.text += more;
    unsent_ = {unfinished_.first_number, {}};
    if (lines.text.find('"') == std::string::npos) return lines;
    Rows row(lines, layout_.dialect);
    while (row.advance()) {
    }
    unsent_ = row.from_here();
    lines.text.resize(lines.text.size() - unsent_.text.size());
    if (!lines.text.empty()) return lines;
    if (more.empty() || unsent_.text.size() > kBlockBytes) {
      reject_line(layout_.dialect.path, unsent_.first_number, "a quote is never closed");
    }
  }
}

Lines EdgeFile::read_block() {
  Lines lines = std::move(unfinished_);
  std::string& text = lines.text;
  const std::size_t kept = text.size();
  text.resize(kBlockBytes);
  file_.read(&text[kept], static_cast<std::streamsize>(kBlockBytes - kept));
  if (file_.bad()) {
    throw BadFile(fmt::format("cannot read {}: {}", layout_.dialect.path,
                              std::generic_category().message(errno)));
  }
  text.resize(kept + file_.gcount());
  if (text.find('\0') != std::string::npos) {
    throw BadFile(
        fmt::format("{} is not plain text; unpack it, or save it as UTF-8", layout_.dialect.path));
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
    reject_line(layout_.dialect.path, lines.first_number,
                fmt::format("over {} bytes long", kBlockBytes));
  }
  unfinished_ = {lines.first_number + std::ranges::count(text, '\n'), text.substr(whole)};
  text.resize(whole);
  return lines;
}

void EdgeFile::check_count(std::uint64_t edges) const {
  if (layout_.entries && edges != *layout_.entries) {
    throw BadFile(fmt::format("{} says that it has {} entries, but has {}", layout_.dialect.path,
                              *layout_.entries, edges));
  }
}

std::vector<Edge> parse_edges(const Lines& lines, const Layout& layout) {
  std::vector<Edge> edges;
  for (Rows row(lines, layout.dialect); row.advance();) edges.push_back(layout.edge_in(row));
  return edges;
}

}  // namespace graph
