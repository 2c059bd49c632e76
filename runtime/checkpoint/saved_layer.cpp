// The list of layers that have state of their own.
#include "amulet/runtime/checkpoint/saved_layer.hpp"

namespace amulet::detail {
namespace {

std::vector<SavedLayer>& layer_list() {
  static std::vector<SavedLayer> layers;
  return layers;
}

}  // namespace

bool register_saved_layer(const SavedLayer& layer) {
  layer_list().push_back(layer);
  return true;
}

const std::vector<SavedLayer>& saved_layers() { return layer_list(); }

}  // namespace amulet::detail
