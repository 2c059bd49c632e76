// Says where a fatal signal struck: the PE, the object, the method and the stack.
#pragma once

namespace amulet::detail {

/// While one lives, the process has handlers for the signals of a crash. They let the program's own
/// handlers go first, and leave the process to end by the same signal.
class CrashReports {
 public:
  CrashReports();
  CrashReports(const CrashReports&) = delete;
  CrashReports& operator=(const CrashReports&) = delete;
  ~CrashReports();
};

}  // namespace amulet::detail
