// Finds the object that a message is for, among those on this PE.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "amulet/runtime/machine/invariant.hpp"
#include "amulet/runtime/machine/record.hpp"
#include "amulet/runtime/messages/actor.hpp"
#include "amulet/runtime/messages/code_table.hpp"

namespace amulet::detail {

/// One collection's objects on this PE, by key. Those in the window, which covers the PE's share of
/// a dense array if that is compact, are found by offset; all others by their code.
class Residents {
 public:
  /// `packed` is the key's bytes, or empty for a number.
  [[gnu::always_inline]] Actor* find(std::uint64_t code, Bytes packed) const {
    if (code - first_ < count_) [[likely]] {
      return window_[code - first_];
    }
    if (!packed.empty()) return find_packed(code, packed);
    Actor* const* found = table_.find(code);
    return found == nullptr ? nullptr : *found;
  }

  /// Prepares for the objects with these sorted numbers. There must be none yet.
  void expect(std::span<const std::uint64_t> numbers) {
    constexpr std::uint64_t kSparsest = 4;
    const std::uint64_t span = numbers.back() - numbers.front() + 1;
    if (span > kSparsest * numbers.size()) return table_.reserve(numbers.size());
    first_ = numbers.front();
    count_ = span;
    window_.resize(span);
  }

  [[gnu::always_inline]] void add(Actor& actor) {
    const std::uint64_t code = actor.key.code();
    invariant(!kCheckInvariants || find(code, actor.key.bytes()) == nullptr,
              "no two objects on a PE have one key");
    if (code - first_ >= count_) return table_.insert(code, &actor);
    window_[code - first_] = &actor;
  }

  [[gnu::always_inline]] void remove(const Actor& actor) {
    const std::uint64_t code = actor.key.code();
    if (code - first_ < count_) {
      window_[code - first_] = nullptr;
    } else {
      table_.erase(code, [&](const Actor* each) { return each == &actor; });
    }
  }

  /// Whether the objects are too many to stay in a core's own cache.
  bool outgrows_cache() const { return count_ + table_.size() > 4096; }

  /// What stands for the collection in a message's header, or 0 if its id is too long for that.
  std::uint32_t alias = 0;

 private:
  [[gnu::noinline]] Actor* find_packed(std::uint64_t code, Bytes packed) const {
    Actor* const* first = table_.find(code);
    if (first == nullptr) return nullptr;
    const Bytes own = (*first)->key.bytes();
    const std::size_t size = packed.size();
    if (own.size() == size && record::is_two_words(size) &&
        std::memcmp(own.data(), packed.data(), 8) == 0 &&
        std::memcmp(own.data() + size - 8, packed.data() + size - 8, 8) == 0) [[likely]] {
      return *first;
    }
    return compare_each(code, packed);
  }

  [[gnu::noinline]] Actor* compare_each(std::uint64_t code, Bytes packed) const {
    Actor* const* found = table_.find(code, [&](const Actor* actor) {
      const Bytes own = actor->key.bytes();
      return own.size() == packed.size() && std::memcmp(own.data(), packed.data(), own.size()) == 0;
    });
    return found == nullptr ? nullptr : *found;
  }

  std::uint64_t first_ = 0;
  std::uint64_t count_ = 0;
  std::vector<Actor*> window_;
  CodeTable<Actor*> table_;
};

/// A PE's collections, by alias.
class ResidentsByAlias {
 public:
  ResidentsByAlias() = default;
  ResidentsByAlias(const ResidentsByAlias&) = delete;
  ResidentsByAlias& operator=(const ResidentsByAlias&) = delete;

  void add(const Residents& residents) {
    if (residents.alias != 0) all_.insert(residents.alias, &residents);
  }

  void remove(const Residents& residents) {
    all_.erase(residents.alias);
    last_ = &nobody_;
  }

  /// An unknown alias has no residents. The last one is tried first, so the processor can go on to
  /// read its table before it has the alias.
  [[gnu::always_inline]] const Residents& of(std::uint32_t alias) {
    if (last_->alias != alias) [[unlikely]] {
      const Residents* const* found = all_.find(alias);
      last_ = found == nullptr ? &nobody_ : *found;
    }
    return *last_;
  }

  const Residents& last() const { return *last_; }

 private:
  const Residents* last_ = &nobody_;
  CodeTable<const Residents*> all_;
  Residents nobody_;
};

}  // namespace amulet::detail
