// A program that holds one of everything that a checkpoint must save.
//
// The golden checkpoints were written by it, so its types, their pups and the signatures of its
// methods must stay as they are.
#pragma once

#include <amulet/amulet.hpp>
#include <cstddef>
#include <string>

namespace specimen {

/// Unless it is restarted, it sets up its objects and, given a `folder`, checkpoints them. Then it
/// finishes their work and prints what they hold, which is the same for every PE count.
amulet::Task<> run(std::string folder);

/// Sets up, checkpoints, and leaves the work unfinished. A restarted one only saves itself again.
/// One waiting message holds `bulk` times 16 bytes.
amulet::Task<> save(std::string folder, std::size_t bulk = 1);

/// Stirs an array, with a checkpoint after every step, and prints its checksum.
amulet::Task<> churn(std::string folder, int steps);

/// A second specimen, of derived classes, ordered streams and matrices.
amulet::Task<> save_composed(std::string folder);
/// Restores that, and prints what it holds.
amulet::Task<> finish_composed();

/// A third, of a PerProcess, a Cache and a position.
amulet::Task<> save_process_wide(std::string folder);
amulet::Task<> finish_process_wide();

}  // namespace specimen
