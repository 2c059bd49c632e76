// The properties that every puppable type has, checked on seeded random values.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "amulet/pup/boost.hpp"
#include "amulet/pup/pup.hpp"
#include "tests/pup/samples.hpp"

namespace properties {

using Bytes = std::vector<std::byte>;
using View = std::span<const std::byte>;

struct MemorySink : amulet::detail::Sink {
  void write(View run) override {
    bytes.insert(bytes.end(), run.begin(), run.end());
    runs.push_back(run);
  }
  Bytes bytes;
  std::vector<View> runs;
};

struct MemorySource : amulet::detail::Source {
  explicit MemorySource(View bytes) : rest(bytes) {}
  void read(std::span<std::byte> run) override {
    REQUIRE(run.size() <= rest.size());
    std::copy_n(rest.data(), run.size(), run.data());
    rest = rest.subspan(run.size());
    runs.emplace_back(run);
  }
  View rest;
  std::vector<View> runs;
};

template <class T>
Bytes pack_streaming(const T& x) {
  MemorySink sink;
  amulet::detail::Packer packer(sink);
  (packer | x).finish();
  return sink.bytes;
}

template <class T>
void unpack_into(View bytes, T& x) {
  amulet::detail::Unpacker unpacker(bytes);
  (unpacker | x).expect_end();
}

template <class T>
void unpack_streaming(View bytes, T& x) {
  MemorySource source(bytes);
  amulet::detail::Unpacker unpacker(source, bytes.size());
  (unpacker | x).expect_end();
}

/// The message of the Error that `action` throws, or nothing.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const amulet::Error& error) {
    return error.what();
  }
  return "";
}

/// Input that is cut short or goes on is refused. Input with a changed byte is refused or gives
/// some value: any other exception, such as a failed allocation, fails the test.
inline void check_damage(samples::Random& random, const Bytes& bytes, const std::string& type,
                         void (*unpack)(View)) {
  const auto error_for = [&](const Bytes& input) { return error_of([&] { unpack(input); }); };
  const auto names_type = [&](const std::string& error) {
    return error.starts_with("cannot unpack ") && error.find(type + ": ") != std::string::npos;
  };
  Bytes longer = bytes;
  longer.emplace_back();
  REQUIRE(names_type(error_for(longer)));
  for (int i = 0; i < 6 && !bytes.empty(); ++i) {
    const std::size_t at = i == 0 ? bytes.size() - 1 : random() % bytes.size();
    CAPTURE(at);
    REQUIRE(names_type(error_for(Bytes(bytes.data(), bytes.data() + at))));
    Bytes changed = bytes;
    changed[at] ^= static_cast<std::byte>(1 + random() % 255);
    const std::string error = error_for(changed);
    REQUIRE_MESSAGE((error.empty() || names_type(error)), error);
  }
}

/// Returns the bytes of a random T, having checked each way to pack and unpack it.
template <class T>
Bytes check_one(samples::Random& random) {
  const T x = samples::make<T>(random);
  Bytes bytes = amulet::pack(x);
  REQUIRE(samples::same(amulet::unpack<T>(bytes), x));
  T used = samples::make<T>(random);
  unpack_streaming(bytes, used);
  REQUIRE(samples::same(used, x));
  REQUIRE(static_cast<bool>(pack_streaming(x) == bytes));
  return bytes;
}

inline void check_seeds(const std::string& type, Bytes (*check)(samples::Random&),
                        void (*unpack)(View)) {
  CAPTURE(type);
  for (std::uint64_t seed = 0; seed < 25; ++seed) {
    CAPTURE(seed);
    samples::Random random(seed);
    const Bytes bytes = check(random);
    check_damage(random, bytes, type, unpack);
  }
}

template <class... T>
void check_types() {
  (check_seeds(amulet::detail::type_name<T>(), check_one<T>,
               [](View bytes) { amulet::unpack<T>(bytes); }),
   ...);
}

}  // namespace properties

using amulet::round_trip;
using properties::Bytes;
using properties::check_types;
using properties::error_of;
