// Notices a copy of the runtime that the dynamic linker has not merged with this one.
#pragma once

namespace amulet::detail {

/// Throws an Error that names both files, if another copy is running a PE on the calling thread.
void reject_if_other_copy_runs();

}  // namespace amulet::detail
