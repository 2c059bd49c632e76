// The report of who waits for what, when nothing is left to run and the program has not ended.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace amulet::detail {

class Pe;

/// Has every service on every PE send what will make the report exact. Called on PE 0.
void prepare_deadlock_report(Pe& pe);
/// Gathers every PE's lines, and ends the job with them. Called on PE 0.
void report_deadlock(Pe& pe);

/// A line of the report, with its subject in a column of its own.
std::string report_line(std::string_view subject, std::string_view predicament);
/// "1 message", "2 messages".
std::string count_of(std::uint64_t count, std::string_view noun);

}  // namespace amulet::detail
