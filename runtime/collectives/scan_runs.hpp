// The values of a scan at one node of its tree.
//
// A run is the combination of the members at consecutive positions. On the way up, a node joins the
// runs that touch. On the way down it gets what precedes each joined run, and works out what
// precedes each of its own. So the operation is applied in index order and need not commute.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "amulet/runtime/collectives/partial.hpp"

namespace amulet::detail {

/// A packed PartialResult. That of no members has no value.
using PackedPartial = std::vector<std::byte>;

struct ScanRun {
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  PackedPartial value;
};

class ScanRuns {
 public:
  std::size_t size() const { return runs_.size(); }
  void add(ScanRun run) { runs_.push_back(std::move(run)); }
  void clear() { runs_.clear(); }

  /// In order of position. An operation that throws leaves its error in the value.
  std::vector<ScanRun> joined() const;
  /// What precedes each run, in the order of adding, given what precedes each of `joined()`.
  std::vector<PackedPartial> prefixes(const std::vector<PackedPartial>& of_joined) const;
  /// The same at the root, where nothing precedes or lies between the runs. Sets `error` if any
  /// value has one, or cannot be combined with those before.
  std::vector<PackedPartial> prefixes_at_root(std::string& error) const;

 private:
  std::vector<std::size_t> order() const;

  std::vector<ScanRun> runs_;
};

}  // namespace amulet::detail
