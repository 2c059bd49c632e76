// Merges harvests, and words the errors of reductions.
#include "amulet/runtime/collectives/partial.hpp"

#include <fmt/core.h>

#include "amulet/runtime/scheduler/activity.hpp"

namespace amulet::detail {
namespace {

std::string describe(const Handler* kind) {
  if (kind == nullptr) return "no value";
  const std::string name = kind->name();
  return name.substr(name.find('<'));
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

void Harvest::add_failure(std::string text) {
  if (error.empty()) error = std::move(text);
  ++count;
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
