// Merges harvests, and words the errors of reductions.
#include "amulet/runtime/collectives/partial.hpp"

#include <fmt/core.h>

#include <array>

#include "amulet/runtime/scheduler/activity.hpp"

namespace amulet::detail {
namespace {

/// "op::sum of double", from the label "Fold<Sum, double>".
std::string describe(const Handler* kind) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kSpellings{{
      {"Sum", "sum"},
      {"Product", "product"},
      {"Extreme<false>", "min"},
      {"Extreme<true>", "max"},
      {"Logical<true>", "logical_and"},
      {"Logical<false>", "logical_or"},
      {"Bitwise<(char)38>", "bit_and"},
      {"Bitwise<(char)124>", "bit_or"},
      {"Bitwise<(char)94>", "bit_xor"},
      {"Concat", "concat"},
      {"ExactSum", "exact_sum"},
  }};
  if (kind == nullptr) return "no value";
  const std::string label = kind->name();
  const std::string both = label.substr(label.find('<') + 1, label.size() - label.find('<') - 2);
  for (const auto& [type, spelling] : kSpellings) {
    if (both.starts_with(std::string(type) + ", ")) {
      return fmt::format("op::{} of {}", spelling, both.substr(type.size() + 2));
    }
  }
  return "<" + both + ">";
}

}  // namespace

void reject_lengths(std::size_t left, std::size_t right) {
  throw Error(fmt::format("a reduction cannot combine a sequence of {} values with one of {}", left,
                          right));
}

void reject_operation(const Handler* first, const Handler* second) {
  throw Error(fmt::format("members gave one round mismatched operations or types: {} and {}",
                          describe(first), describe(second)));
}

void Harvest::merge(Harvest& other) {
  count += std::exchange(other.count, 0);
  if (error.empty()) error = std::move(other.error);
  if (!other.partial) return;
  if (!partial) {
    partial = std::move(other.partial);
    return;
  }
  try {
    if (&partial->kind != &other.partial->kind) {
      reject_operation(&partial->kind, &other.partial->kind);
    }
    partial->merge(*other.partial);
  } catch (...) {
    if (error.empty()) error = explain(std::current_exception());
  }
}

}  // namespace amulet::detail
