// A class that is a different one, with the same name, in each source file that includes it.
#pragma once

#include "amulet/runtime/api/spawn.hpp"

namespace {  // NOLINT(cert-dcl59-cpp,google-build-namespaces): that is the fault under test.

struct Twin : amulet::Chare<Twin> {};

}  // namespace

void spawn_other_twin();
