// How a square grid is dealt out by rows, and the operator that both halves of the job apply to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace coupled {

/// Whole rows, one after another.
using Field = std::vector<double>;

struct Rows {
  int first = 0;
  int end = 0;

  /// One of `parts` nearly equal shares of `size` rows.
  static Rows share(int size, int part, int parts) {
    const auto start = [&](std::int64_t p) { return static_cast<int>(p * size / parts); };
    return {start(part), start(part + 1)};
  }
  std::size_t points(int size) const { return static_cast<std::size_t>(end - first) * size; }
};

/// Writes -(u_xx + u_yy) on the unit square, whose rim is at 0. `above` and `below` are the rows
/// next to those of `u`.
inline void apply_laplacian(const Field& u, const Field& above, const Field& below, Field& out) {
  const std::size_t size = above.size();
  const auto scale = static_cast<double>((size + 1) * (size + 1));
  out.resize(u.size());
  for (std::size_t start = 0; start < u.size(); start += size) {
    const double* row = &u[start];
    const double* up = start > 0 ? row - size : above.data();
    const double* down = start + size < u.size() ? row + size : below.data();
    for (std::size_t c = 0; c < size; ++c) {
      const double beside = (c > 0 ? row[c - 1] : 0) + (c + 1 < size ? row[c + 1] : 0);
      out[start + c] = scale * (4 * row[c] - up[c] - down[c] - beside);
    }
  }
}

}  // namespace coupled
