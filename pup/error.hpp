// The one exception type that Amulet throws.
#pragma once

#include <stdexcept>

namespace amulet {

/// `what()` says what happened, where, and if possible what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace amulet
