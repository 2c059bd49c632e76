// Solves A x = A 1 with the library in solver.hpp, for a matrix from a file or from a grid.
#include <amulet/compose.hpp>
#include <chrono>
#include <cstdio>
#include <optional>

#include "apps/cg/matrix_file.hpp"
#include "apps/cg/solver.hpp"
#include "apps/common/command_line.hpp"

namespace cg {
namespace {

struct Problem {
  std::string path;
  int poisson = 0;
  int solves = 1;
  bool busy = false;
  Limits limits;
};

/// Makes its share of the 7-point matrix, a plane of the grid at a time.
struct Mesher : amulet::Branch<Mesher> {
  amulet::Task<> add_planes(Matrix matrix, int side) const {
    const std::array strides{1, side, side * side};
    for (int plane = my_index(); plane < side; plane += amulet::num_pes()) {
      std::vector<Entry> entries;
      for (int row = plane * side * side; row < (plane + 1) * side * side; ++row) {
        entries.emplace_back(row, row, 6);
        for (const int stride : strides) {
          if (row / stride % side != 0) entries.emplace_back(row, row - stride, -1);
          if (row / stride % side != side - 1) entries.emplace_back(row, row + stride, -1);
        }
      }
      matrix.add(entries);
      co_await amulet::throttle();
    }
  }
};

/// Unrelated work, which leaves no PE idle for a moment.
class Bystander : public amulet::Branch<Bystander> {
 public:
  Bystander() { work(); }

  void work() {
    ++messages_;
    self().send<&Bystander::work>();
  }
  std::int64_t messages() const { return messages_; }

 private:
  std::int64_t messages_ = 0;
};

amulet::Task<Matrix> poisson_matrix(int side) {
  co_return co_await Matrix::build(side * side * side, [side](Matrix matrix) -> amulet::Task<> {
    amulet::Group<Mesher>::create().broadcast<&Mesher::add_planes>(matrix, side);
    co_return;
  });
}

amulet::Task<Matrix> read_matrix(const Problem& problem) {
  MatrixFile file(problem.path);
  const Matrix matrix = co_await Matrix::build(file.rows(), [&](Matrix empty) -> amulet::Task<> {
    for (std::vector<Entry> entries; file.next(entries); co_await amulet::throttle()) {
      empty.add(entries);
    }
  });
  co_await matrix.expect_definite({.iterations = problem.limits.iterations});
  co_return matrix;
}

/// Returns an exit code if there is nothing to run.
std::optional<int> read_arguments(const amulet::Arguments& args, Problem& problem) {
  apps::CommandLine line(
      "cg", "Solves A x = A 1 by conjugate gradients, for A in FILE, a Matrix Market file.");
  line.operand("FILE", problem.path);
  line.number("poisson", "N", problem.poisson,
              "in place of FILE, the 7-point problem on N^3 points", 1, 1000);
  line.number("solves", "K", problem.solves, "solves to run at once", 1, 10'000);
  line.number("tolerance", "T", problem.limits.tolerance, "the largest |b - A x| / |b| that passes",
              0.0);
  line.number("max-iterations", "M", problem.limits.iterations, "when to give up", 1);
  line.flag("busy", problem.busy, "keep every PE busy with unrelated messages meanwhile");
  if (const auto exit_code = line.parse(args)) return exit_code;
  if (problem.path.empty() != line.given("poisson"))
    return line.refuse("give either a FILE or --poisson N");
  return std::nullopt;
}

/// Returns whether each solve has met the tolerance.
amulet::Task<bool> solve(const Problem& problem) {
  amulet::Group<Bystander> bystanders;
  if (problem.busy) bystanders = amulet::Group<Bystander>::create();
  auto building = problem.path.empty() ? poisson_matrix(problem.poisson) : read_matrix(problem);
  const Matrix matrix = co_await building;
  const Eigen::VectorXd b = co_await matrix.multiply(Eigen::VectorXd::Ones(matrix.rows()));
  if (!b.allFinite()) throw BadMatrix("has a row whose sum is too large for a double");

  const auto start = amulet::now();
  std::vector<amulet::Task<Solution>> solves;
  solves.reserve(problem.solves);
  for (int i = 0; i < problem.solves; ++i) solves.push_back(matrix.solve(b, problem.limits));
  const std::vector<Solution> solutions = co_await amulet::when_all(std::move(solves));
  const std::chrono::duration<double> elapsed = amulet::now() - start;

  amulet::print("rows {}\n", matrix.rows());
  bool passed = true;
  for (const Solution& solution : solutions) {
    amulet::print("iterations {}\nresidual {}\n", solution.iterations, solution.residual);
    passed = passed && solution.residual <= problem.limits.tolerance;
  }
  if (problem.busy) {
    amulet::print("unrelated {}\n",
                  co_await bystanders.reduce<&Bystander::messages>(amulet::op::sum));
  }
  amulet::print("seconds {:.3f}\n", elapsed.count());
  co_return passed;
}

amulet::Task<int> run(amulet::Arguments args) {
  Problem problem;
  if (const auto exit_code = read_arguments(args, problem)) co_return *exit_code;
  try {
    if (co_await solve(problem)) co_return 0;
    fmt::print(stderr, "cg: the residual is over the tolerance of {}\n", problem.limits.tolerance);
  } catch (const graph::BadFile& bad) {
    fmt::print(stderr, "cg: {}\n", bad.what());
  } catch (const BadMatrix& bad) {
    fmt::print(stderr, "cg: the matrix in {} {}\n", problem.path, bad.what());
  }
  co_return 1;
}

}  // namespace
}  // namespace cg

int main(int argc, char** argv) { return amulet::run(argc, argv, cg::run); }
