// What a job knows of the run before it, and of the signal that asks it to stop.
#pragma once

#include <cstdint>
#include <string>

#include "amulet/runtime/checkpoint/format.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

/// The exit code after a checkpoint that SIGUSR1 asked for: EX_TEMPFAIL, "try again".
inline constexpr int kStoppedOnRequest = 75;

/// What reports say that the caller of `checkpoint` or `restore` waits for during a sweep.
inline constexpr const char* kCheckpointVerb = "a checkpoint";

/// Whether this process has had SIGUSR1.
bool stop_requested();

struct Restart final : Service {
  enum class Stage : std::uint8_t { fresh, due, begun, done };

  explicit Restart(Pe& /*pe*/) {}

  Stage stage = Stage::fresh;
  std::string folder;    ///< As +restart gave it.
  std::uint64_t id = 0;  ///< Of the checkpoint that was there when the job started.
};

}  // namespace amulet::detail
