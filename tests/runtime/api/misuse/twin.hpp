// A class that is a different one, with the same name, in each source file that includes it.
#pragma once

#include "amulet/runtime/api/spawn.hpp"

namespace {

struct Twin : amulet::Chare<Twin> {};

}  // namespace

void spawn_other_twin();
