// What flags can set in the objects layer.
#pragma once

#include <cstddef>

namespace amulet::detail {

struct ObjectSettings {
  std::size_t location_cache = std::size_t{1} << 18;  ///< Remembered locations, a collection.
};

}  // namespace amulet::detail
