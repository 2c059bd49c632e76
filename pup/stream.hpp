// The far ends of streaming archives, which pack and unpack without holding all the bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace amulet::detail {

inline constexpr std::size_t stream_buffer_size = std::size_t{64} << 10;

/// Where a streaming Packer's bytes go. It serves one Packer at a time.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Takes all of `bytes`, or throws. A long run comes straight from the object being packed.
  virtual void write(std::span<const std::byte> bytes) = 0;

 private:
  friend class Packer;

  /// Writes the buffer up to `at`, then takes `data`. Returns the buffer's new free part.
  std::span<std::byte> spill(const std::byte* at, const void* data, std::size_t size);

  std::vector<std::byte> buffer_ = std::vector<std::byte>(stream_buffer_size);
  std::uint64_t written_ = 0;
};

/// Where a streaming Unpacker's bytes come from. It serves one Unpacker at a time, and is never
/// asked for more than that Unpacker's total.
class Source {
 public:
  virtual ~Source() = default;

  /// Fills all of `bytes`, or throws. A long run goes straight into the object being unpacked.
  virtual void read(std::span<std::byte> bytes) = 0;

 private:
  friend class Unpacker;
  using Window = std::span<const std::byte>;

  /// Reads ahead until the unread `window` holds at least `size` bytes, and returns it.
  Window widen(Window window, std::size_t size);
  /// Copies `size` bytes, more than `window` holds, to `data`. Returns the new window.
  Window drain(Window window, void* data, std::size_t size);

  std::vector<std::byte> buffer_;
  std::uint64_t unread_ = 0;
};

}  // namespace amulet::detail
