// A library that solves A x = b by Jacobi-preconditioned conjugate gradients, for a sparse matrix
// whose rows are spread over the job.
//
// It never waits for the job to be quiet and takes no tag of its caller's, so any number of solves
// may run at once, beside any other work. Its results have the same bits on any number of PEs.
#pragma once

#include <amulet/eigen.hpp>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <vector>

namespace cg {

/// The row, the column and the value. Rows count from 0 here, and from 1 in errors.
using Entry = Eigen::Triplet<double>;

/// Says why the matrix is not symmetric and positive definite.
struct BadMatrix : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Limits {
  double tolerance = 1e-8;  ///< Of |b - A x| / |b|.
  std::int64_t iterations = 100'000;
};

struct Solution {
  Eigen::VectorXd x;
  std::int64_t iterations = 0;
  double residual = 0;  ///< Computed from `x`. It is over the tolerance if a limit was reached.
};

class Block;

/// A handle, which may be copied and sent to any PE.
class Matrix {
 public:
  /// Makes a square matrix of the entries that `fill`, and all that it causes, give to `add`.
  /// Throws BadMatrix unless it is symmetric with a positive diagonal.
  static amulet::Task<Matrix> build(int rows, std::function<amulet::Task<>(Matrix)> fill);
  /// Only from within `fill`, on any PE. Entries at one place add up.
  void add(const std::vector<Entry>& entries) const;

  int rows() const { return rows_; }
  amulet::Task<Eigen::VectorXd> multiply(Eigen::VectorXd x) const;
  /// Starts from x = 0. Throws BadMatrix if it meets a direction in which A is not positive.
  amulet::Task<Solution> solve(Eigen::VectorXd b, Limits limits = {}) const;
  /// Looks for such a direction, which a particular b may hide, at about the cost of a solve.
  amulet::Task<> expect_definite(Limits limits = {}) const;
  amulet::Future<> destroy() const;

  void pup(auto& p) { p | blocks_ | rows_; }

 private:
  amulet::Array<Block> blocks_;
  int rows_ = 0;
};

}  // namespace cg
