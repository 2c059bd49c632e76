// The errors and warnings of packing and unpacking, kept out of line.
#pragma once

#include <cstdint>
#include <typeinfo>

namespace amulet::detail {

/// What an archive is working on. Passed by value, so that the archive can stay in registers.
struct Subject {
  const std::type_info* outermost = nullptr;
  const std::type_info* innermost = nullptr;  ///< The nearest type with serialization code.
};

/// Deeper values are refused, when packing too, so that no input can overflow the stack.
inline constexpr int max_nesting = 8192;

[[noreturn, gnu::cold]] void fail_pack(Subject subject, const char* why);
[[noreturn, gnu::cold]] void fail_unpack(Subject subject, const char* why);
[[noreturn, gnu::cold]] void fail_overfull(Subject subject);
[[noreturn, gnu::cold]] void fail_underfull(Subject subject, std::uint64_t unused);
[[noreturn, gnu::cold]] void fail_short(Subject subject, std::uint64_t need, std::uint64_t left);
[[noreturn, gnu::cold]] void fail_length(Subject subject, std::uint64_t length, std::uint64_t left);
[[noreturn, gnu::cold]] void fail_left_over(Subject subject, std::uint64_t left);
[[noreturn, gnu::cold]] void fail_version(Subject subject, unsigned stored, unsigned known);
[[noreturn, gnu::cold]] void fail_nesting(Subject subject, bool unpacking);
[[noreturn, gnu::cold]] void fail_sliced(Subject subject, const std::type_info& base,
                                         const std::type_info& actual);

// These are for what a program may have got away with, and print once.
[[gnu::cold]] void warn_sliced(const std::type_info& base, const std::type_info& actual);
[[gnu::cold]] void warn_left_over(const std::type_info& type);

}  // namespace amulet::detail
