// The timeline of all PEs, in the Trace Event Format's JSON, which Perfetto opens.
#pragma once

#include <span>

#include "amulet/runtime/trace/output_file.hpp"
#include "amulet/runtime/trace/summary.hpp"

namespace amulet::detail {

void write_trace(OutputFile& file, const Summary& summary, std::span<const Recording> recordings);

}  // namespace amulet::detail
