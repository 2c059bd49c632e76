// What the top of a graph file says about the rest: its separator, and which columns hold an edge.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "apps/graph/edge.hpp"
#include "apps/graph/rows.hpp"

namespace graph {

struct Layout {
  /// Throws BadFile unless the row fits this layout.
  Edge edge_in(const Rows& row) const;

  Dialect dialect;
  std::size_t from_column = 0;
  std::size_t to_column = 1;
  // The number of cells in a row must lie between these.
  std::size_t least_columns = 0;
  std::size_t most_columns = SIZE_MAX;
  bool has_header = false;
  std::optional<std::uint64_t> vertices;  ///< Matrix Market gives these two.
  std::optional<std::uint64_t> entries;
};

/// The words of Matrix Market's first line, in lower case.
struct Banner {
  std::uint64_t line = 0;
  std::string object{};
  std::string format{};
  std::string field{};
  std::string symmetry{};
};

/// Looks among the comments before the line `first_row`.
std::optional<Banner> find_banner(const Lines& top, std::uint64_t first_row);

/// `lines` without the comments and empty rows at their start.
Lines from_first_row(const std::string& path, const Lines& lines);

/// Reads the start of a file, which holds its first edge if it has any, and leaves in `top` the
/// lines from that edge on. Throws BadFile, and says on stderr if it had to guess.
Layout read_layout(const std::string& path, Lines& top);

}  // namespace graph
