// <amulet/eigen.hpp>: matrices pack, travel and reduce.
#include <Eigen/Geometry>
#include <amulet/compose.hpp>
#include <amulet/eigen.hpp>
#include <complex>

#include "tests/runtime/api/checks.hpp"

namespace {

using namespace amulet;
using namespace test;
using Eigen::MatrixXd;

template <class M>
M repacked(const M& matrix) {
  return unpack<M>(pack(matrix));
}

bool same(const MatrixXd& a, const MatrixXd& b) {
  return a.rows() == b.rows() && a.cols() == b.cols() && a == b;
}

struct Algebraist : Element<Algebraist> {
  MatrixXd echo(MatrixXd matrix) const { return matrix; }
  std::uintptr_t address_of(MatrixXd matrix) const {
    return reinterpret_cast<std::uintptr_t>(matrix.data());
  }
  double total(const Eigen::Ref<const Eigen::VectorXd>& vector) const { return vector.sum(); }
  MatrixXd own(int rows) const {
    MatrixXd matrix = MatrixXd::Constant(rows + (rows == 1 ? my_index() : 0), 2, my_index() + 1);
    matrix(0, 1) = -my_index();
    return matrix;
  }
  Task<double> agree() {
    const MatrixXd all = co_await allreduce(Tag{}, op::exact_sum, 2 * own(2));
    const MatrixXd before = co_await scan(Tag{}, op::sum, own(2));
    co_return (100 * all(1, 1)) + before(1, 0);
  }
  void pup(auto& /*p*/) {}
};

TEST_CASE("dense and sparse types come back equal") {
  const MatrixXd dense = MatrixXd::Random(3, 5);
  CHECK(same(repacked(dense), dense));
  CHECK(repacked(MatrixXd(0, 4)).cols() == 4);
  const Eigen::Array<std::complex<float>, 2, Eigen::Dynamic, Eigen::RowMajor> array =
      dense.topRows(2).cast<std::complex<float>>();
  CHECK((repacked(array) == array).all());
  const Eigen::Array<bool, Eigen::Dynamic, 1> flags = dense.col(0).array() > 0;
  CHECK((repacked(flags) == flags).all());
  CHECK(pack(Eigen::Vector3f(1, 2, 3)).size() == 3 * sizeof(float));
  CHECK(repacked(Eigen::Quaterniond(1, 2, 3, 4)).z() == 4);

  Eigen::SparseMatrix<double, Eigen::RowMajor> sparse(4, 6);
  sparse.reserve(Eigen::VectorXi::Constant(4, 3));
  sparse.insert(3, 5) = 1;
  sparse.insert(0, 2) = 2;
  sparse.insert(3, 0) = 3;
  const std::vector<std::byte> with_gaps = pack(sparse);
  sparse.makeCompressed();
  CHECK((pack(sparse) == with_gaps));
  CHECK(same(repacked(sparse).toDense(), sparse.toDense()));
  CHECK(repacked(Eigen::SparseMatrix<double, Eigen::RowMajor>()).rows() == 0);
  Eigen::SparseVector<double> vector(9);
  vector.insert(7) = 4;
  CHECK(repacked(vector).coeff(7) == 4);
}

TEST_CASE("damaged input is refused, or gives a sound matrix") {
  Eigen::SparseMatrix<double, Eigen::RowMajor> sparse(3, 3);
  sparse.setIdentity();
  const std::vector<std::byte> bytes = pack(sparse);
  int refused = 0;
  for (std::size_t i = 0; i < bytes.size() - (3 * sizeof(double)); ++i) {
    std::vector<std::byte> damaged = bytes;
    damaged[i] ^= std::byte{0x84};
    refused += error_of([&] { unpack<decltype(sparse)>(damaged); }) == "no error" ? 0 : 1;
  }
  CHECK(refused == 45);  // All but three bytes of the number of columns.
  CHECK(error_of([] { unpack<Eigen::VectorXd>(pack(MatrixXd(2, 2).setZero())); }) ==
        Has("a matrix of another type"));
}

TEST_CASE("matrices and expressions travel, and one that is moved within a process is not copied") {
  everywhere(
      []() -> Task<> {
        const auto all = Array<Algebraist>::create(num_pes());
        const auto far = all[last_pe()];
        MatrixXd large = MatrixXd::Random(300, 200);
        CHECK(same(co_await far.call<&Algebraist::echo>(large), large));
        CHECK(same(co_await far.call<&Algebraist::echo>(large.transpose() * 2),
                   2 * large.transpose()));
        CHECK(same(co_await far.call<&Algebraist::echo>(MatrixXd(3, 0)), MatrixXd(3, 0)));
        CHECK(co_await far.call<&Algebraist::total>(MatrixXd::Ones(4, 7).col(2)) == 4);
        co_await all.ready();
        const auto address = reinterpret_cast<std::uintptr_t>(large.data());
        CHECK(co_await all[0].call<&Algebraist::address_of>(std::move(large)) == address);
      },
      7, false);
}

TEST_CASE("operations reach into dense matrices, and refuse two shapes") {
  everywhere(
      []() -> Task<> {
        const auto all = Array<Algebraist>::create(3);
        const MatrixXd sum = co_await all.reduce<&Algebraist::own>(op::sum, 2);
        const MatrixXd product = co_await all.reduce<&Algebraist::own>(op::product, 2);
        const MatrixXd most = co_await all.reduce<&Algebraist::own>(op::max, 2);
        CHECK(same(sum, MatrixXd{{6, -3}, {6, 6}}));
        CHECK(same(product, MatrixXd{{6, 0}, {6, 6}}));
        CHECK(same(most, MatrixXd{{3, 0}, {3, 3}}));
        const std::vector<double> agreed = co_await all.gather<&Algebraist::agree>();
        CHECK(agreed == std::vector<double>{1200, 1201, 1203});
        CHECK(co_await error_awaiting(all.reduce<&Algebraist::own>(op::sum, 1)) ==
              Has("cannot combine a matrix of ", " x 2"));
      },
      7);
}

}  // namespace
