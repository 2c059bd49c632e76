// Suggests what a misspelt name was meant to be.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace amulet::detail {

/// `; did you mean "mesh2d"?` for the nearest of `names`, or nothing if none is near.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& names);

}  // namespace amulet::detail
