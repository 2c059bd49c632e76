// The three archives that a pup is called with: one sizes, one packs and one unpacks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <typeinfo>

#include "amulet/pup/failure.hpp"
#include "amulet/pup/sharing.hpp"
#include "amulet/pup/stream.hpp"
#include "amulet/pup/traits.hpp"

namespace amulet::detail {

/// What the archives have in common. No slow path is handed an archive's address, so one that
/// packs or unpacks values of fixed size dissolves into plain stores and loads.
/// Each outermost `p | x` stands alone: any other archive can unpack it from where it starts.
template <class Self>
class Archive {
 public:
  template <class Ref>
  [[gnu::always_inline]] Self& operator|(Ref&& x) {
    using T = std::remove_cvref_t<Ref>;
    if constexpr (verdict<T> != Verdict::puppable) {
      static_cast<void>(check_puppable<T>());
    } else if constexpr (Self::unpacking() && std::is_const_v<std::remove_reference_t<Ref>>) {
      static_assert(!Self::unpacking(), "amulet: a const object cannot be unpacked into.");
    } else {
      if (depth_ == 0) subject_.outermost = &typeid(T);
      if constexpr (std::is_polymorphic_v<T> && !Self::unpacking()) check_dynamic_type<T>(x);
      visit(x);
    }
    return self();
  }

  /// Records `current`, and returns the version that the data was packed with.
  unsigned version(unsigned current) {
    unsigned stored = current;
    visit(stored);
    if (stored > current) fail_version(subject_, stored, current);
    return stored;
  }

  /// `p | x` for a part of a value that has been checked already.
  template <class Part>
  [[gnu::always_inline]] void visit(Part& part) {
    using T = std::remove_const_t<Part>;
    T& x = const_cast<T&>(part);
    if constexpr (is_flat<T>) {
      self().raw(__builtin_addressof(x), sizeof(T));
    } else {
      const Level level(*this, has_own_pup<T> ? &typeid(T) : subject_.innermost);
      if constexpr (std::is_polymorphic_v<T>) {
        const void* outer =
            std::exchange(whole_, dynamic_cast<const void*>(__builtin_addressof(x)));
        CodecOf<T>::run(self(), x);
        whole_ = outer;
      } else {
        CodecOf<T>::run(self(), x);
      }
    }
  }

  /// Records a count of things that take at least `bytes_each`, and returns the recorded count.
  /// Unpacking refuses one that the rest of the input could not hold.
  std::size_t length(std::size_t count, std::size_t bytes_each) {
    std::uint64_t stored = count;
    visit(stored);
    if constexpr (Self::unpacking()) {
      const std::uint64_t left = self().remaining();
      if (stored > left / bytes_each) fail_length(subject_, stored, left);
    }
    return stored;
  }

  /// Calls `slow_path` with a copy, so that this archive's own address is never taken.
  [[gnu::always_inline]] void aside(const auto& slow_path) {
    Self copy = self();
    slow_path(copy);
    self() = copy;
  }

  [[nodiscard]] Subject subject() const { return subject_; }

  /// Valid until the outermost `p | x` ends.
  Sharing& sharing() {
    if (sharing_ == nullptr) sharing_ = new_sharing();
    return *sharing_;
  }

 private:
  friend Self;
  Archive() = default;

  class Level {
   public:
    [[gnu::always_inline]] Level(Archive& archive, const std::type_info* type)
        : archive_(archive), outer_type_(archive.subject_.innermost) {
      if (archive.depth_ == max_nesting) fail_nesting(archive.subject_, Self::unpacking());
      ++archive.depth_;
      archive.subject_.innermost = type;
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    [[gnu::always_inline]] ~Level() {
      archive_.subject_.innermost = outer_type_;
      if (--archive_.depth_ == 0 && archive_.sharing_ != nullptr) {
        delete_sharing(std::exchange(archive_.sharing_, nullptr));
      }
    }

   private:
    Archive& archive_;
    const std::type_info* outer_type_;
  };

  Self& self() { return static_cast<Self&>(*this); }

  /// A derived class's pup may name its own base. Another pup that names a base may know what it
  /// is doing, but an outermost value is sure to come out as a `T`.
  template <class T>
  void check_dynamic_type(const T& x) const {
    if (typeid(x) == typeid(T)) return;
    if (depth_ == 0) fail_sliced(subject_, typeid(T), typeid(x));
    if (dynamic_cast<const void*>(__builtin_addressof(x)) != whole_)
      warn_sliced(typeid(T), typeid(x));
  }

  Subject subject_;
  const void* whole_ = nullptr;  ///< The innermost polymorphic object that is being visited.
  Sharing* sharing_ = nullptr;
  int depth_ = 0;
};

class Sizer : public Archive<Sizer> {
 public:
  Sizer() {}

  static constexpr bool unpacking() { return false; }
  void raw(const void* /*data*/, std::size_t size) { size_ += size; }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// Changes whenever a byte goes by.
  [[nodiscard]] std::uint64_t mark() const { return size_; }

 private:
  std::size_t size_ = 0;
};

class Packer : public Archive<Packer> {
 public:
  Packer(std::byte* begin, std::size_t size) : at_(begin), room_(size) {}
  explicit Packer(Sink& sink)
      : at_(sink.buffer_.data()), room_(sink.buffer_.size()), sink_(&sink) {}

  static constexpr bool unpacking() { return false; }

  [[gnu::always_inline]] void raw(const void* data, std::size_t size) {
    if (size > room_) [[unlikely]] {
      if (sink_ == nullptr) fail_overfull(subject());
      spill(data, size);
    } else if (size != 0) {
      std::memcpy(at_, data, size);
      at_ += size;
      room_ -= size;
    }
  }

  /// The room left in the buffer.
  [[nodiscard]] std::size_t remaining() const { return room_; }
  [[nodiscard]] std::uint64_t mark() const {
    return (sink_ == nullptr ? 0 : sink_->written_) - room_;
  }

  /// Hands the sink, if there is one, what is still buffered.
  void finish() {
    if (sink_ != nullptr) spill(nullptr, 0);
  }

  /// Throws unless the buffer, which a Sizer measured, is exactly full.
  void expect_end() const {
    if (room_ != 0) fail_underfull(subject(), room_);
  }

 private:
  [[gnu::always_inline]] void spill(const void* data, std::size_t size) {
    const std::span<std::byte> free = sink_->spill(at_, data, size);
    at_ = free.data();
    room_ = free.size();
  }

  std::byte* at_;
  std::size_t room_;
  Sink* sink_ = nullptr;
};

class Unpacker : public Archive<Unpacker> {
 public:
  explicit Unpacker(std::span<const std::byte> bytes) : at_(bytes.data()), held_(bytes.size()) {}
  Unpacker(Source& source, std::uint64_t total_bytes) : source_(&source) {
    source.unread_ = total_bytes;
  }

  static constexpr bool unpacking() { return true; }

  [[gnu::always_inline]] void raw(void* data, std::size_t size) {
    if (size > held_) [[unlikely]] {
      expect_in_source(size);
      hold(source_->drain({at_, held_}, data, size));
    } else if (size != 0) {
      std::memcpy(data, skip(size), size);
    }
  }

  /// Skips `size` bytes and returns where they are, which need not be aligned.
  /// From a Source, they last only until the next read.
  [[gnu::always_inline]] const std::byte* borrow(std::size_t size) {
    if (size > held_) [[unlikely]] {
      expect_in_source(size);
      hold(source_->widen({at_, held_}, size));
    }
    return skip(size);
  }

  /// Whether the next `size` bytes are in memory already, at a multiple of `alignment`.
  [[nodiscard]] bool holds(std::size_t size, std::size_t alignment) const {
    return size <= held_ && reinterpret_cast<std::uintptr_t>(at_) % alignment == 0;
  }

  [[nodiscard]] std::uint64_t remaining() const {
    return held_ + (source_ == nullptr ? 0 : source_->unread_);
  }
  [[nodiscard]] std::uint64_t mark() const { return remaining(); }

  /// Throws if any input is left.
  void expect_end() const {
    if (remaining() != 0) fail_left_over(subject(), remaining());
  }

 private:
  [[gnu::always_inline]] void expect_in_source(std::size_t size) const {
    if (source_ == nullptr || size > remaining()) fail_short(subject(), size, remaining());
  }

  void hold(std::span<const std::byte> window) {
    at_ = window.data();
    held_ = window.size();
  }

  const std::byte* skip(std::size_t size) {
    const std::byte* const start = at_;
    at_ += size;
    held_ -= size;
    return start;
  }

  const std::byte* at_ = nullptr;
  std::size_t held_ = 0;
  Source* source_ = nullptr;
};

}  // namespace amulet::detail
