// Adds up the reports of a scope that has reached every PE, on their way up the PE tree.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "amulet/runtime/control/generation_counts.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

class ScopeRelay final : public Service, Alarm {
 public:
  explicit ScopeRelay(Pe& pe) : pe_(pe) {}
  ~ScopeRelay() override { pe_.scheduler.cancel(*this); }

  /// Sends the counts towards the scope's home soon, with any that come meanwhile.
  void add(std::uint64_t scope, const GenerationCounts& counts);

 private:
  void ring() override;

  Pe& pe_;
  std::map<std::uint64_t, GenerationCounts> waiting_;
  std::optional<InFlight> in_flight_;
};

}  // namespace amulet::detail
