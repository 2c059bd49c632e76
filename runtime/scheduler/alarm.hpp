// Something that happens on a PE at a set time.
#pragma once

#include <map>
#include <optional>

#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

/// While one is set, the job is not deadlocked. Its owner cancels it before destroying it.
class Alarm {
 public:
  using Agenda = std::multimap<Duration, Alarm*>;

  /// Runs between methods.
  virtual void ring() = 0;

 protected:
  ~Alarm() = default;

 private:
  friend class Scheduler;
  std::optional<Agenda::iterator> entry_;
};

}  // namespace amulet::detail
