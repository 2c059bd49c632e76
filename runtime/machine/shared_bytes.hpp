// A counted reference to a range of bytes that any thread may hold.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace amulet {

using Bytes = std::span<const std::byte>;

namespace detail {

/// Owns the memory behind SharedBytes. `release` runs on whichever thread lets go last.
struct Blob {
  std::atomic<std::uint32_t> references{1};
  void (*release)(Blob*) noexcept = nullptr;
};

}  // namespace detail

/// Immutable bytes. Copying and slicing share the memory.
class SharedBytes {
 public:
  SharedBytes() = default;
  /// Copies `bytes` into a pooled buffer.
  explicit SharedBytes(Bytes bytes);
  /// Takes over one reference to `owner`.
  SharedBytes(detail::Blob* owner, Bytes bytes) : owner_(owner), bytes_(bytes) {}
  SharedBytes(const SharedBytes& other) : owner_(other.owner_), bytes_(other.bytes_) {
    if (owner_ != nullptr) owner_->references.fetch_add(1, std::memory_order_relaxed);
  }
  SharedBytes(SharedBytes&& other) noexcept
      : owner_(std::exchange(other.owner_, nullptr)), bytes_(std::exchange(other.bytes_, {})) {}
  SharedBytes& operator=(SharedBytes other) noexcept {
    std::swap(owner_, other.owner_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~SharedBytes() {
    // A sole holder need not count down, so `release` may find `references` at 0 or 1.
    if (owner_ != nullptr && (owner_->references.load(std::memory_order_acquire) == 1 ||
                              owner_->references.fetch_sub(1, std::memory_order_acq_rel) == 1)) {
      owner_->release(owner_);
    }
  }

  const std::byte* data() const { return bytes_.data(); }
  std::size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  Bytes bytes() const { return bytes_; }

  SharedBytes slice(std::size_t offset, std::size_t size) const {
    SharedBytes part = *this;
    part.bytes_ = bytes_.subspan(offset, size);
    return part;
  }

  friend detail::Blob* owner_of(const SharedBytes& shared) { return shared.owner_; }

 private:
  detail::Blob* owner_ = nullptr;
  Bytes bytes_;
};

namespace detail {

/// `size` uninitialized bytes, aligned to 64, from the calling thread's pool, to which they return.
SharedBytes allocate_bytes(std::size_t size);

/// For filling a buffer before anyone else sees it.
inline std::byte* writable(const SharedBytes& fresh) {
  return const_cast<std::byte*>(fresh.data());
}

}  // namespace detail
}  // namespace amulet
