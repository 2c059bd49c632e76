// The second source file with a Twin.
#include "tests/runtime/api/misuse/twin.hpp"

void spawn_other_twin() { amulet::spawn<Twin>(); }
