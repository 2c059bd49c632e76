// <amulet/eigen.hpp>: Eigen's dense and sparse types as arguments, results, members and values of
// reductions. Only a program that includes this needs Eigen.
#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "amulet/amulet.hpp"

namespace amulet::detail {

template <class V>
inline constexpr bool is_dense_matrix = false;
template <class Scalar, int... Layout>
inline constexpr bool is_dense_matrix<Eigen::Matrix<Scalar, Layout...>> = true;
template <class Scalar, int... Layout>
inline constexpr bool is_dense_matrix<Eigen::Array<Scalar, Layout...>> = true;

template <class V>
inline constexpr bool is_sparse_matrix = false;
template <class Scalar, int Options, class Index>
inline constexpr bool is_sparse_matrix<Eigen::SparseMatrix<Scalar, Options, Index>> = true;
template <class Scalar, int Options, class Index>
inline constexpr bool is_sparse_matrix<Eigen::SparseVector<Scalar, Options, Index>> = true;

template <class V>
concept PlainMatrix = is_dense_matrix<V> || is_sparse_matrix<V>;

template <PlainMatrix V>
inline constexpr bool is_matrix<V> = true;

/// A sum, a block, a Map or a Ref travels as the matrix that it stands for.
template <class V>
  requires(!PlainMatrix<V> && name_starts_with<V>("Eigen::") &&
           PlainMatrix<typename V::PlainObject>)
struct WireOf<V> {
  using Type = typename V::PlainObject;
};

using MatrixShape = std::array<std::int64_t, 2>;

/// Whether a `V` can have this shape, and then has at most `most` coefficients.
template <class V>
bool is_possible_shape(const MatrixShape& shape, std::uint64_t most) {
  const auto fits = [](std::int64_t extent, int fixed, int largest) {
    if (fixed != Eigen::Dynamic) return extent == fixed;
    return extent >= 0 && (largest == Eigen::Dynamic || extent <= largest);
  };
  return fits(shape[0], V::RowsAtCompileTime, V::MaxRowsAtCompileTime) &&
         fits(shape[1], V::ColsAtCompileTime, V::MaxColsAtCompileTime) &&
         (shape[1] == 0 || static_cast<std::uint64_t>(shape[0]) <= most / shape[1]);
}

[[noreturn]] inline void fail_matrix(Subject subject) {
  fail_unpack(subject, "the input is corrupt, or holds a matrix of another type");
}

template <class Item>
void pup_items(auto& p, Item* items, std::size_t count) {
  if constexpr (is_flat<Item>) {
    p.raw(items, count * sizeof(Item));
  } else {
    for (Item& item : std::span(items, count)) pup_item(p, item);
  }
}

/// The shape, unless the type fixes it, and then the coefficients in their own order.
template <class P, class V>
void pup_dense(P& p, V& matrix) {
  using Scalar = typename V::Scalar;
  if constexpr (V::SizeAtCompileTime == Eigen::Dynamic) {
    MatrixShape shape{matrix.rows(), matrix.cols()};
    p | shape;
    if constexpr (P::unpacking()) {
      const std::uint64_t most = p.remaining() / (is_flat<Scalar> ? sizeof(Scalar) : 1);
      if (!is_possible_shape<V>(shape, most)) fail_matrix(p.subject());
      matrix.resize(shape[0], shape[1]);
    }
  }
  pup_items(p, matrix.data(), matrix.size());
}

template <class P, class Scalar, int... Layout>
void pup(P& p, Eigen::Matrix<Scalar, Layout...>& matrix) {
  pup_dense(p, matrix);
}
template <class P, class Scalar, int... Layout>
void pup(P& p, Eigen::Array<Scalar, Layout...>& array) {
  pup_dense(p, array);
}
template <class P, class Scalar, int... Layout>
void pup(P& p, Eigen::DiagonalMatrix<Scalar, Layout...>& matrix) {
  p | matrix.diagonal();
}
template <class P, int Size, int Largest, class Index>
void pup(P& p, Eigen::PermutationMatrix<Size, Largest, Index>& permutation) {
  p | permutation.indices();
}
template <class P, class Scalar, int Options>
void pup(P& p, Eigen::Quaternion<Scalar, Options>& quaternion) {
  p | quaternion.coeffs();
}
template <class P, class Scalar, int... Layout>
void pup(P& p, Eigen::Transform<Scalar, Layout...>& transform) {
  p | transform.matrix();
}
template <class P, class Scalar, class Index>
void pup(P& p, Eigen::Triplet<Scalar, Index>& triplet) {
  Index row = triplet.row();
  Index column = triplet.col();
  Scalar value = triplet.value();
  p | row | column | value;
  if constexpr (P::unpacking()) triplet = {row, column, value};
}

/// Reads the inner indices and the values, into a matrix that has its shape.
template <class V>
void unpack_nonzeros(Unpacker& p, V& matrix, std::size_t count) {
  matrix.resizeNonZeros(static_cast<Eigen::Index>(count));
  pup_items(p, matrix.innerIndexPtr(), count);
  pup_items(p, matrix.valuePtr(), count);
  const auto is_outside = [&](auto index) { return index < 0 || index >= matrix.innerSize(); };
  if (std::any_of(matrix.innerIndexPtr(), matrix.innerIndexPtr() + count, is_outside)) {
    fail_matrix(p.subject());
  }
}

/// The compressed form, straight from and into the matrix's own arrays.
template <class P, class Scalar, int Options, class Index>
void pup(P& p, Eigen::SparseMatrix<Scalar, Options, Index>& matrix) {
  MatrixShape shape{matrix.rows(), matrix.cols()};
  p | shape;
  const std::size_t count = p.length(matrix.nonZeros(), sizeof(Index));
  if constexpr (P::unpacking()) {
    const std::int64_t outer = shape[(Options & Eigen::RowMajor) != 0 ? 0 : 1];
    if (std::ranges::min(shape) < 0 || !std::in_range<Index>(std::ranges::max(shape)) ||
        std::cmp_greater(outer, p.remaining() / sizeof(Index))) {
      fail_matrix(p.subject());
    }
    matrix.resize(shape[0], shape[1]);
    const std::span starts(matrix.outerIndexPtr(), outer + 1);
    pup_items(p, starts.data() + 1, outer);
    if (!std::ranges::is_sorted(starts) || std::cmp_not_equal(starts.back(), count)) {
      fail_matrix(p.subject());
    }
    unpack_nonzeros(p, matrix, count);
  } else if (matrix.isCompressed()) {
    pup_items(p, matrix.outerIndexPtr() + 1, matrix.outerSize());
    pup_items(p, matrix.innerIndexPtr(), count);
    pup_items(p, matrix.valuePtr(), count);
  } else {
    const std::span counts(matrix.innerNonZeroPtr(), matrix.outerSize());
    Index end = 0;
    for (const Index each : counts) p | (end += each);
    const auto pack_used = [&](auto* items) {
      for (std::size_t i = 0; i < counts.size(); ++i) {
        pup_items(p, items + matrix.outerIndexPtr()[i], counts[i]);
      }
    };
    pack_used(matrix.innerIndexPtr());
    pack_used(matrix.valuePtr());
  }
}

template <class P, class Scalar, int Options, class Index>
void pup(P& p, Eigen::SparseVector<Scalar, Options, Index>& vector) {
  std::int64_t size = vector.size();
  p | size;
  const std::size_t count = p.length(vector.nonZeros(), sizeof(Index));
  if constexpr (P::unpacking()) {
    if (size < 0) fail_matrix(p.subject());
    vector.resize(size);
    unpack_nonzeros(p, vector, count);
  } else {
    pup_items(p, vector.innerIndexPtr(), count);
    pup_items(p, vector.valuePtr(), count);
  }
}

/// As an argument or a result, a matrix on the heap travels as a vector does: one that is moved is
/// not copied on its way out, and not at all within a process.
template <class W>
  requires(is_dense_matrix<W> && W::MaxSizeAtCompileTime == Eigen::Dynamic &&
           is_flat<typename W::Scalar> && alignof(typename W::Scalar) <= kBodyAlignment)
struct ShapedCodec<W> {
  using Scalar = typename W::Scalar;

  static ShapedRun run_of(const W& matrix, W* movable) {
    const std::span values(matrix.data(), static_cast<std::size_t>(matrix.size()));
    return {{std::as_bytes(values), alignof(Scalar), movable, movable ? &adopt_run<W> : nullptr},
            {matrix.rows(), matrix.cols()}};
  }

  /// An expression, evaluated.
  struct Evaluated : ShapedRun {
    explicit Evaluated(W evaluated) : value(std::move(evaluated)) {
      static_cast<ShapedRun&>(*this) = run_of(value, &value);
    }
    Evaluated(Evaluated&&) = delete;

    W value;
  };

  template <class Argument>
  static auto stage(Argument&& argument) {
    if constexpr (std::is_same_v<Argument, W>) {
      return run_of(argument, &argument);
    } else if constexpr (std::is_same_v<std::remove_cvref_t<Argument>, W>) {
      return run_of(argument, nullptr);
    } else {
      return Evaluated(to_wire<W>(std::forward<Argument>(argument)));
    }
  }

  static W read(BodyReader& reader) {
    const auto shape = reader.read<MatrixShape>();
    const auto found = reader.find_run(sizeof(Scalar), alignof(Scalar), false);
    if (!is_possible_shape<W>(shape, found.bytes.size() / sizeof(Scalar))) {
      fail_matrix({&typeid(W)});
    }
    if (W* moved = found.template moved<W>()) return std::move(*moved);
    const auto* first = reinterpret_cast<const Scalar*>(found.bytes.data());
    return Eigen::Map<const W>(first, shape[0], shape[1]);
  }
};

}  // namespace amulet::detail
