// Merges partial results, and words the errors of reductions.
#include "amulet/runtime/collectives/partial.hpp"

#include <fmt/core.h>

#include <array>

#include "amulet/pup/type_name.hpp"
#include "amulet/runtime/tasks/activity.hpp"

namespace amulet::detail {
namespace {

/// "op::sum of double", from the identity "FoldEntry<Sum, double>".
std::string describe(const Handler* kind) {
  if (kind == nullptr) return "no value";
  const std::string identity = demangle(kind->identity->name());
  std::string both = identity.substr(identity.find('<') + 1);
  both.pop_back();
  for (const auto& [type, spelling] : operation_spellings()) {
    if (both.starts_with(type + ", ")) {
      return fmt::format("{} of {}", spelling, both.substr(type.size() + 2));
    }
  }
  return "<" + both + ">";
}

}  // namespace

std::vector<std::pair<std::string, std::string_view>> operation_spellings() {
  const auto name_of = [](const auto& operation) { return demangle(typeid(operation).name()); };
  return {{name_of(op::sum), "op::sum"},
          {name_of(op::product), "op::product"},
          {name_of(op::min), "op::min"},
          {name_of(op::max), "op::max"},
          {name_of(op::logical_and), "op::logical_and"},
          {name_of(op::logical_or), "op::logical_or"},
          {name_of(op::bit_and), "op::bit_and"},
          {name_of(op::bit_or), "op::bit_or"},
          {name_of(op::bit_xor), "op::bit_xor"},
          {name_of(op::concat), "op::concat"},
          {name_of(op::exact_sum), "op::exact_sum"}};
}

void reject_lengths(std::size_t left, std::size_t right) {
  throw Error(fmt::format("a reduction cannot combine a sequence of {} values with one of {}", left,
                          right));
}

void reject_operation(const Handler* first, const Handler* second) {
  throw Error(fmt::format("members gave one round mismatched operations or types: {} and {}",
                          describe(first), describe(second)));
}

void PartialResult::merge(PartialResult& other) {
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
