// Reads a Matrix Market file or an edge list. One reader cuts it into blocks of whole lines, which
// can be parsed anywhere, so the file may be a pipe and only one host need see it.
#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "apps/graph/edge.hpp"

namespace graph {

/// Says what is wrong with the file, and where.
struct BadFile : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// What the top of a file says about the rest.
struct Layout {
  std::string path;
  std::size_t from_column = 0;
  std::size_t to_column = 1;
  std::size_t columns = 0;  ///< That every line must have, or 0 if a header explains the others.
  std::optional<std::uint64_t> vertices;  ///< Matrix Market gives these two.
  std::optional<std::uint64_t> entries;
};

struct Lines {
  std::uint64_t first_number = 1;
  std::string text;  ///< Each line ends with \n.
};

/// Its functions throw BadFile.
class EdgeFile {
 public:
  /// Reads up to the first edge.
  explicit EdgeFile(const std::string& path);

  const Layout& layout() const { return layout_; }
  /// Their text is empty at the end of the file.
  Lines next();
  /// To be called at the end, with the number of edges that were parsed.
  void check_count(std::uint64_t edges) const;

 private:
  Lines read_block();
  void read_top();

  std::ifstream file_;
  Layout layout_;
  Lines first_edges_;
  Lines unfinished_;
};

/// Throws BadFile for the first malformed line.
std::vector<Edge> parse_edges(const Lines& lines, const Layout& layout);

}  // namespace graph
