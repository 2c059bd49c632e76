// What the flags set, layer by layer.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "amulet/runtime/api/options.hpp"
#include "amulet/runtime/machine/machine.hpp"
#include "amulet/runtime/objects/object_settings.hpp"
#include "amulet/runtime/scheduler/extension.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

struct Settings {
  MachineOptions machine;
  SchedulerSettings scheduler;
  ObjectSettings objects;
  std::vector<std::unique_ptr<Extension>> extensions;
  bool log_messages = false;
  std::string help;  ///< If not empty, print this and run nothing.
  Arguments arguments;
};

Settings parse_flags(const std::vector<std::string>& words);

}  // namespace amulet::detail
