// Reads a Matrix Market file or an edge list. One reader cuts it into blocks of whole rows, which
// can be parsed anywhere, so the file may be a pipe and only one host need see it.
#pragma once

#include <cstdint>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "apps/graph/layout.hpp"

namespace graph {

/// Its functions throw BadFile.
class EdgeFile {
 public:
  using ReadTop = std::function<Layout(const std::string& path, Lines& top)>;

  /// Reads up to the first edge.
  explicit EdgeFile(const std::string& path, const ReadTop& read_top = read_layout);

  const Layout& layout() const { return layout_; }
  /// Their text is empty at the end of the file.
  Lines next();
  /// To be called at the end, with the number of edges that were parsed.
  void check_count(std::uint64_t edges) const;

 private:
  Lines read_block();

  std::ifstream file_;
  Layout layout_;
  Lines unsent_;      ///< Whole lines that have been read, such as those of an unfinished row.
  Lines unfinished_;  ///< The start of the next line.
};

/// Throws BadFile for the first malformed line.
std::vector<Edge> parse_edges(const Lines& lines, const Layout& layout);

}  // namespace graph
