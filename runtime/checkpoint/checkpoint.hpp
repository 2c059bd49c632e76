// checkpoint and restore: saving a whole job to a folder, and bringing it back on any PE count.
#pragma once

#include <string>
#include <typeinfo>
#include <utility>

#include "amulet/pup/pup.hpp"
#include "amulet/runtime/scheduler/extension.hpp"
#include "amulet/runtime/tasks/task.hpp"

namespace amulet {
namespace detail {

using PackState = void (*)(const void* state, Packer&);
using UnpackState = void (*)(void* state, Unpacker&);

Task<> save_job(std::string path, const std::type_info& type, const void* state, PackState pack);
Task<bool> restore_job(const std::type_info& type, void* state, UnpackState unpack);

std::unique_ptr<Extension> make_restart_extension();
inline constexpr const auto& restart_registered =
    at_load<&register_extension, &make_restart_extension>;

/// Notes, before main() runs, that the program calls `checkpoint` somewhere.
void note_checkpointing();
template <class State>
void note_checkpointing_of() {
  note_checkpointing();
}
template <class State>
inline constexpr const auto& checkpointing_noted = at_load<&note_checkpointing_of<State>>;

}  // namespace detail

/// Waits until the job is quiet, and then saves every object and `state` in the folder `path`. If
/// that fails it throws, and the folder's previous checkpoint stands. After a SIGUSR1 it does not
/// return: the job ends with exit code 75.
template <class State>
Task<> checkpoint(std::string path, const State& state) {
  static_cast<void>(detail::checkpointing_noted<State>);
  return detail::save_job(
      std::move(path), typeid(State), &state,
      [](const void* value, detail::Packer& p) { p | *static_cast<const State*>(value); });
}

/// With `+restart PATH`, brings back that checkpoint's objects and `state`, and gives true.
/// Without, it changes nothing and gives false.
template <class State>
Task<bool> restore(State& state) {
  return detail::restore_job(typeid(State), &state, [](void* value, detail::Unpacker& p) {
    p | *static_cast<State*>(value);
  });
}

}  // namespace amulet
