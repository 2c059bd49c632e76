// How a layer above this one keeps state of its own in a checkpoint.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "amulet/runtime/machine/shared_bytes.hpp"

namespace amulet::detail {

class Pe;
struct Message;

struct SavedLayer {
  /// Stored beside the bytes. Every later release must read what this one saves under it.
  std::string_view name;
  /// Runs on every PE, while the job is quiet. It sends and changes nothing. Empty saves nothing.
  std::vector<std::byte> (*save)(Pe&);
  /// Runs on PE `old_pe` modulo the new count, once every object is back. It may send.
  void (*resume)(Pe&, int old_pe, Bytes saved);
  /// Runs on every PE, once every `resume` has. It may send.
  void (*go_on)(Pe&) = [](Pe& /*pe*/) {};
  /// Whether `save` takes care of this message, which waits for an object that does not exist.
  bool (*saves_held)(const Message&) = [](const Message& /*held*/) { return false; };
};

/// Call it before the first job starts. It returns true, to initialize a variable.
bool register_saved_layer(const SavedLayer& layer);
const std::vector<SavedLayer>& saved_layers();

}  // namespace amulet::detail
