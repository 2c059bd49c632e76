// The trees of the Unbalanced Tree Search benchmark, in which a node's hash decides its children.
#pragma once

#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <boost/endian/conversion.hpp>
#include <cmath>
#include <cstdint>

namespace uts {

using Digest = std::array<unsigned char, SHA_DIGEST_LENGTH>;

/// SHA-1 of `prefix` and then `number`. OpenSSL 3's newer calls look the algorithm up under a lock
/// or allocate each time, which costs more than the hash, so this uses the older ones.
template <std::size_t N>
Digest digest_of(const std::array<unsigned char, N>& prefix, std::uint32_t number) {
  std::array<unsigned char, N + sizeof number> text;
  std::ranges::copy(prefix, text.begin());
  boost::endian::store_big_u32(&text[N], number);
  SHA_CTX context;
  SHA1_Init(&context);
  SHA1_Update(&context, text.data(), text.size());
  Digest digest;
  SHA1_Final(digest.data(), &context);
  return digest;
}

struct Node {
  Digest digest;
  int depth;
  int children;
};

enum class Shape : std::uint8_t { fixed, linear, binomial };

struct Tree {
  static constexpr int kMostChildren = 100;  ///< But for a binomial tree's root.

  Shape shape = Shape::linear;
  double b0 = 4;
  int depth = 6;
  int seed = 0;
  double q = 0.234375;
  int m = 4;

  Node root() const { return node(digest_of(std::array<unsigned char, 16>{}, seed), 0); }
  Node child(const Node& parent, int which) const {
    return node(digest_of(parent.digest, which), parent.depth + 1);
  }

  Node node(const Digest& digest, int level) const {
    const double draw = (boost::endian::load_big_u32(&digest[16]) & 0x7fffffff) * 0x1p-31;
    return {digest, level, children(draw, level)};
  }

  int children(double draw, int level) const {
    if (shape == Shape::binomial) {
      if (level == 0) return static_cast<int>(b0);
      return draw < q ? m : 0;
    }
    if (level >= depth) return 0;
    const double mean = shape == Shape::fixed ? b0 : b0 * (1 - static_cast<double>(level) / depth);
    const double count = std::log(1 - draw) / std::log(1 - 1 / (1 + mean));
    return static_cast<int>(std::min<double>(count, kMostChildren));
  }
};

}  // namespace uts
