// The caller's side of the solver: it hands out vectors, and collects the blocks' results.
#include "apps/cg/solver.hpp"

#include <amulet/compose.hpp>
#include <atomic>
#include <random>

#include "apps/cg/block.hpp"

namespace cg {
namespace {

/// Gives each block its part of `vector`, as the input of a new job.
Job scatter(const amulet::Array<Block>& blocks, int rows, const Eigen::VectorXd& vector) {
  if (vector.size() != rows) {
    throw std::invalid_argument(
        fmt::format("a vector of {} does not fit a matrix of {} rows", vector.size(), rows));
  }
  static std::atomic<std::int64_t> jobs = 0;
  const Job job{amulet::my_pe(), ++jobs};
  const Partition partition(rows);
  for (int block = 0; block < partition.blocks(); ++block) {
    blocks[block].send<&Block::input>(
        job.tag(), vector.segment(partition.first(block), partition.size(block)));
  }
  return job;
}

}  // namespace

amulet::Task<Matrix> Matrix::build(int rows, std::function<amulet::Task<>(Matrix)> fill) {
  if (rows < 1) throw BadMatrix("has no rows");
  const Partition partition(rows);
  Matrix matrix;
  matrix.blocks_ = amulet::Array<Block>::create(partition.blocks(), partition);
  matrix.rows_ = rows;
  const auto blocks = matrix.blocks_;
  std::exception_ptr failure;
  try {
    co_await amulet::finish([&]() -> amulet::Task<> {
      try {
        co_await fill(matrix);
      } catch (...) {
        failure = std::current_exception();  // With its own type, which a scope would not keep.
      }
    });
    if (failure) std::rethrow_exception(failure);
    co_await blocks.call<&Block::assemble>();
    co_await amulet::finish([&] { blocks.broadcast<&Block::introduce>(); });
    const Block::Flaw flaw = co_await blocks.reduce<&Block::flaw>(amulet::op::least);
    if (flaw != Block::flawless()) throw BadMatrix(flaw.second);
    co_return matrix;
  } catch (...) {
    failure = std::current_exception();
  }
  co_await matrix.destroy();
  std::rethrow_exception(failure);
}

void Matrix::add(const std::vector<Entry>& entries) const {
  const Partition partition(rows_);
  std::map<int, std::vector<Entry>> by_block;
  for (const Entry& entry : entries) {
    const auto [least, most] = std::minmax(entry.row(), entry.col());
    if (least < 0 || most >= rows_ || !std::isfinite(entry.value())) {
      throw BadMatrix(fmt::format("has {} rows, and cannot have {} at ({}, {})", rows_,
                                  entry.value(), entry.row() + 1L, entry.col() + 1L));
    }
    by_block[partition.block_of(entry.row())].push_back(entry);
  }
  for (auto& [block, some] : by_block) blocks_[block].send<&Block::add>(std::move(some));
}

amulet::Task<Eigen::VectorXd> Matrix::multiply(Eigen::VectorXd x) const {
  const auto parts = co_await blocks_.gather<&Block::multiply>(scatter(blocks_, rows_, x));
  auto out = x.begin();
  for (const Eigen::VectorXd& part : parts) out = std::copy(part.begin(), part.end(), out);
  co_return x;
}

amulet::Task<Solution> Matrix::solve(Eigen::VectorXd b, Limits limits) const {
  // Scaling by a power of two changes no digit, and keeps the squares in range.
  const double largest = b.size() == 0 ? 0 : b.cwiseAbs().maxCoeff();
  if (!b.allFinite()) throw std::invalid_argument("b is not finite");
  const double scale = std::isnormal(largest) ? std::ldexp(1, std::ilogb(largest)) : 1;
  b /= scale;
  const auto parts = co_await blocks_.gather<&Block::solve>(scatter(blocks_, rows_, b), limits);
  if (!parts.front().is_definite) {
    throw BadMatrix("is not positive definite: there is an x for which x'Ax is not above 0");
  }
  auto out = b.begin();
  for (const Block::Part& part : parts) {
    out = std::copy(part.solution.x.begin(), part.solution.x.end(), out);
  }
  const Solution& first = parts.front().solution;
  co_return Solution{scale * b, first.iterations, first.residual};
}

/// While every curvature is positive, the residual cannot shrink along an eigenvector whose value
/// is not. A random vector has a part along each.
amulet::Task<> Matrix::expect_definite(Limits limits) const {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run must be alike.
  Eigen::VectorXd probe(rows_);
  for (double& value : probe) value = std::ldexp(static_cast<double>(random()), -31) - 1;
  co_await solve(std::move(probe), limits);
}

amulet::Future<> Matrix::destroy() const { return blocks_.destroy(); }

}  // namespace cg
