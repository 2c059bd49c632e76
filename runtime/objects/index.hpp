// Index<N>, a position in an array of N dimensions.
#pragma once

#include <array>
#include <compare>
#include <concepts>
#include <cstddef>
#include <tuple>

namespace amulet {

template <std::size_t N>
class Index {
 public:
  constexpr Index() = default;
  template <std::integral... Coordinates>
    requires(sizeof...(Coordinates) == N)
  constexpr Index(Coordinates... coordinates) : coordinates_{static_cast<int>(coordinates)...} {}

  static constexpr std::size_t size() { return N; }
  constexpr int& operator[](std::size_t dimension) { return coordinates_[dimension]; }
  constexpr int operator[](std::size_t dimension) const { return coordinates_[dimension]; }
  constexpr const int* data() const { return coordinates_.data(); }

  /// For `auto [row, column] = index`.
  template <std::size_t Dimension>
  constexpr int get() const {
    return coordinates_[Dimension];
  }

  friend constexpr auto operator<=>(const Index&, const Index&) = default;

  void pup(auto& p) { p | coordinates_; }

 private:
  std::array<int, N> coordinates_{};
};

}  // namespace amulet

template <std::size_t N>
struct std::tuple_size<amulet::Index<N>> : std::integral_constant<std::size_t, N> {};
template <std::size_t Dimension, std::size_t N>
struct std::tuple_element<Dimension, amulet::Index<N>> {
  using type = int;
};
