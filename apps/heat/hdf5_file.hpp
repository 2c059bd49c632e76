// Writes the plate as one HDF5 dataset, each process its own rectangles.
#pragma once

#include <mpi.h>

#include <span>
#include <string>
#include <vector>

#include "apps/heat/patch.hpp"

namespace heat {

struct Rectangle {
  explicit Rectangle(const Patch& patch);

  Range rows;
  Range columns;
  std::vector<double> values;  ///< Row by row.
};

/// Collective. The dataset is "temperature", of `size` x `size` doubles. Returns why this process
/// failed, or nothing.
std::string write_hdf5(MPI_Comm processes, const std::string& path, int size,
                       std::span<const Rectangle> own);

}  // namespace heat
